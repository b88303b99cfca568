const scripted = document.querySelector("input[name=scripted]");
if (scripted && navigator.webdriver) scripted.value = "yes";

addEventListener("keydown", (event) => {
  const image = document.querySelector(".asked");
  const meant = !(event.repeat || event.ctrlKey || event.metaKey || event.altKey);
  // Not before the image is there, so that a hurried key cannot answer for one unseen.
  if (meant && image?.complete && /^[1-9]$/.test(event.key)) {
    document.querySelector(`button[data-key="${event.key}"]`)?.click();
  }
});
