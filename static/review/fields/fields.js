// The visits' scroll bar lies several screens down, so buttons above them do the same.
(() => {
  const visits = document.querySelector(".visits");
  if (!visits) return;
  const buttons = [...document.querySelectorAll("[data-pages]")];
  new ResizeObserver(() => (buttons[0].parentNode.hidden = visits.scrollWidth <= visits.clientWidth)).observe(visits);
  for (const button of buttons) {
    button.addEventListener("click", () => visits.scrollBy(0.75 * visits.clientWidth * button.dataset.pages, 0));
  }
})();
