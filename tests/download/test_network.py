import pytest

from ffcv_dsbias import DsbError, __version__
from ffcv_dsbias.download.network import Network
from ffcv_dsbias.writer.options import WriteOptions


def parsed(**given):
    return WriteOptions.parse(given, str, grey_square=False)


@pytest.mark.parametrize(
    ("text", "header", "has_contact"),
    [
        (None, "{} (research sampling)", False),
        ("my lab", "{} (research sampling; my lab)", False),
        ("me@example.org", "{} (research sampling; me@example.org)", True),
        ("https://example.org/lab", "{} (research sampling; https://example.org/lab)", True),
        ("LabBot/1.0 (me@example.org)", "LabBot/1.0 (me@example.org) {}", True),
    ],
)
def test_the_user_agent_holds_our_name_and_the_users_text(text, header, has_contact):
    network = Network(user_agent=text)
    assert network.agent_header == header.format(f"ffcv-dsbias/{__version__}")
    assert network.has_contact is has_contact


@pytest.mark.parametrize("text", ["", " ", "me\r\nCookie: a", "zoë@example.org", 7])
def test_a_user_agent_that_no_header_can_hold_is_refused(text):
    with pytest.raises(DsbError, match=r"^user_agent must be"):
        parsed(user_agent=text)


@pytest.mark.parametrize("given", ["Example.org", "*.example.org", "https://example.org/a.jpg"])
def test_a_skipped_host_stands_for_its_subdomains_and_ports(given):
    skips = Network(skip_hosts=parsed(skip_host=given).skip_host).skips
    hosts = [
        "EXAMPLE.org",
        "a.example.org:81",
        "me@example.org.",
        "anexample.org",
        "example.org.uk",
    ]
    assert [skips(f"http://{host}/example.org") for host in hosts] == [True] * 3 + [False] * 2


def test_a_skipped_host_with_a_port_stands_for_that_port_alone():
    skips = Network(skip_hosts=("127.0.0.1:81",)).skips
    assert skips("http://127.0.0.1:81/a") and not skips("http://127.0.0.1:82/a")


@pytest.mark.parametrize("given", ["", "a.org,b.org", "a.org/images", None])
def test_what_is_not_one_host_cannot_be_skipped(given):
    with pytest.raises(DsbError, match=r"^skip_host.* one host"):
        parsed(skip_host=[given])
