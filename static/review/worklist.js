// j and k move through the lines, and Enter opens one.
const patients = [...document.querySelectorAll(".lines a.open")];
document.addEventListener("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  patients[Math.max(0, patients.indexOf(document.activeElement) + step)]?.focus();
});
