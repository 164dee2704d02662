// Marks the visits that the chosen answer calls worse, and brings the first of them into view.
document.addEventListener("change", ({ target }) => {
  if (target.name !== "answer") return;
  const { since } = target.dataset;
  for (const row of document.querySelectorAll("[data-visit]")) row.classList.toggle("worse", row.dataset.visit >= since);
  document.querySelector("[data-visit].worse")?.scrollIntoView({ block: "nearest" });
});

// A double press sends a form once: a second "Take back" would find nothing to take back.
let sent = false;
document.addEventListener("submit", (event) => {
  if (sent) event.preventDefault();
  sent = true;
  setTimeout(() => (sent = false), 2000);
});
