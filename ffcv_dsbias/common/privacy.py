"""What a URL, a path and a patient become before they are stored for sharing or shown."""

import hashlib
import hmac
import re
from collections.abc import Iterable
from pathlib import Path

PATIENT_KEY = ".patient-key"
"""The file beside a workspace's sources from whose secret their pseudonyms are made."""
_URL = re.compile(
    r"\b[a-z][a-z0-9+.-]+://([^\s/]*@)?[^\s'\"<>]+|\S*\?[^\s'\"<>]*=[^\s'\"<>]*", re.IGNORECASE
)
_LOGIN = re.compile(r"^([^/?#]*://)[^/?#]*@")
_SIGNATURE = re.compile(
    r"x-(amz|goog|oss|bce)-(?!process).*|q-(sign|ak|key|header|url).*|(aws|oss)accesskeyid"
    r"|googleaccessid|sig|signature|hmac|key-pair-id|__token__|hdnts|auth_key|verify",
    re.IGNORECASE,
)
_BESIDE_A_SIGNATURE = re.compile(r"expires|policy|s[eiprstv]|s[kr]\w{1,3}|spr|sip|sdd|ss", re.I)
_CREDENTIAL = re.compile(
    r".*(token|secret|password|authorization|apikey)_*|(.*[_-])?(passwd|pwd|jwt|auth|key)", re.I
)
_SIGNED_BY_A_DIGEST = re.compile(r"(s|md5|hash)=[\w-]{22,}", re.I)
_NAMES_A_FILE = re.compile(
    r"[^/]\.(jpe?g|png|gif|webp|avif|tiff?|bmp|dcm|tar|t?gz|zip|parquet|csv|tsv)$", re.I
)
_DIGEST = re.compile(r"sha256-[0-9a-f]{16}")
_FOLDERS = re.compile(r"(?<![\w.:/~<-])~?/(?:[^/\s'\"<>,]+/)+(?=[^/\s])")
_PSEUDONYM = re.compile(r"p-([0-9a-f]{6})-[0-9a-f]{16}")
_DIGITS_COMPARED = 30


def public_url(url: str) -> str:
    """Return a URL without its login and its signature, so that it is the same when signed again.

    A token is dropped too, unless it may be what names the image. Its digest then stands for it.
    """
    if "@" in url:
        url = _LOGIN.sub(r"\1", url)
    address, mark, query = url.partition("?")
    if not mark:
        return url
    parts = [part.partition("=") for part in query.split("&")]
    names_a_file = _NAMES_A_FILE.search(address)

    def signs(name: str, value: str) -> bool:
        may_sign = _CREDENTIAL.fullmatch(name) or _SIGNED_BY_A_DIGEST.fullmatch(f"{name}={value}")
        return bool(
            _SIGNATURE.fullmatch(name) or (names_a_file and may_sign and name.lower() != "key")
        )

    is_signed = any(signs(name, value) for name, _, value in parts)
    kept = []
    for name, equals, value in parts:
        if signs(name, value) or (is_signed and _BESIDE_A_SIGNATURE.fullmatch(name)):
            continue
        if _CREDENTIAL.fullmatch(name) and not _DIGEST.fullmatch(value):
            value = f"sha256-{hashlib.sha256(value.encode(errors='replace')).hexdigest()[:16]}"
        kept.append(name + equals + value)
    return f"{address}?{'&'.join(kept)}" if kept else address


def without_secrets(text: str) -> str:
    """Return a text with each of its URLs as `public_url` has it."""
    if "@" not in text and "?" not in text:
        return text

    def cleaned(match: re.Match[str]) -> str:
        url = match[0].rstrip(".,;:)")
        return public_url(url) + match[0][len(url) :]

    return _URL.sub(cleaned, text)


def without_folders(text: str, known: Iterable[Path] = ()) -> str:
    """Return a text with only the last part of each absolute path.

    A path with spaces is told from the words around it only if it begins like one that is `known`.
    """
    above = {str(parent) for path in known for parent in path.parents if parent.name}
    for parent in sorted(above, key=len, reverse=True):
        text = re.sub(rf"(?<![\w/]){re.escape(parent)}/", "", text)
    return _FOLDERS.sub("", without_secrets(text))


def patient_id(text: str) -> str:
    """Return one form for the ways in which a spreadsheet may write an id: 007, 7 and 7.0."""
    number = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", text)
    return number[1] if number else text.casefold()


def pseudonym(patient: str, key: bytes) -> str:
    """Return what stands for a patient's id. Without the key it cannot be traced back to it."""
    if not patient or _PSEUDONYM.fullmatch(patient):
        return patient
    digest = hmac.digest(key, patient_id(patient).encode(errors="surrogateescape"), "sha256")
    return f"p-{hashlib.sha256(key).hexdigest()[:6]}-{digest.hex()[:16]}"


def key_mark(patient: str) -> str | None:
    """Return the part of a pseudonym that tells which key made it, or None for an id."""
    found = _PSEUDONYM.fullmatch(patient)
    return found[1] if found else None


def id_span(patients: Iterable[str]) -> int:
    """Return how widely the numbers in some ids spread, to two digits.

    Pseudonyms hide that, so they count as wide: to miss a shared patient is the worse error.
    """
    ids = [patient_id(text) for text in patients]
    if any(map(key_mark, ids)):
        return 10**_DIGITS_COMPARED
    digits = (re.sub(r"\D", "", text) for text in ids)
    numbers = [int(text[-_DIGITS_COMPARED:]) for text in digits if text] or [0]
    span = max(numbers) - min(numbers) + 1
    return round(span, 2 - len(str(span)))
