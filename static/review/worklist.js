// j and k move through the lines, and Enter opens one.
const patients = [...document.querySelectorAll(".lines a.open")];
document.addEventListener("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  patients[Math.max(0, patients.indexOf(document.activeElement) + step)]?.focus();
});

// The filters take no room until they are asked for.
document.getElementById("ask")?.addEventListener("click", ({ currentTarget: button }) => {
  const question = document.getElementById("question");
  question.hidden = !question.hidden;
  button.ariaExpanded = !question.hidden;
  if (!question.hidden) question.querySelector("input:not([type=hidden])").focus();
});
