// Confirming a report: Enter walks the doubtful values, and the loupe shows each where it was read.
const form = document.getElementById("confirm");
const loupe = form.querySelector(".loupe");
const doubtful = [...form.querySelectorAll(".doubtful :is(input, select):enabled")];
const finish = document.getElementById("file-them");

function show(input) {
  const read = document.querySelector(`.sheet [data-for="${input.id}"]`);
  const field = input.closest(".field");
  for (const rect of document.querySelectorAll(".sheet .current")) rect.classList.remove("current");
  loupe.querySelector("p").textContent = field ? `${input.labels[0].textContent}. ${field.dataset.doubt}` : "";
  const frame = loupe.querySelector("rect");
  let view = `0 0 ${document.getElementById("printout").getAttribute("width")} 400`; // the page's heading
  frame.setAttribute("width", 0);
  if (read) {
    const [x, y, width, height] = ["x", "y", "width", "height"].map((name) => Number(read.getAttribute(name)));
    const wide = Math.max(420, width + 80);
    view = `${x + width / 2 - wide / 2} ${y + height / 2 - wide / 10} ${wide} ${wide / 5}`;
    const around = { x: x - 5, y: y - 5, width: width + 10, height: height + 10 };
    for (const [name, size] of Object.entries(around)) frame.setAttribute(name, size);
    read.classList.add("current");
    read.scrollIntoView({ block: "nearest" });
  }
  loupe.querySelector("svg").setAttribute("viewBox", view);
}

function patientToChoose() {
  if (form.querySelector("[name=patient]:checked")) return null;
  return form.querySelector("[name=patient]:not([value=new])") ?? form.elements.find;
}

function goOn(from) {
  const later = doubtful.find((input) => !from || from.compareDocumentPosition(input) & Node.DOCUMENT_POSITION_FOLLOWING);
  const next = (from ? later ?? patientToChoose() : patientToChoose() ?? later) ?? finish;
  next.focus({ preventScroll: next === finish });
  next.select?.();
}

form.addEventListener("focusin", (event) => show(event.target));
form.addEventListener("focusout", (event) => event.target.closest(".doubtful")?.classList.add("seen"));
finish.addEventListener("click", (event) => {
  const unseen = doubtful.find((input) => !input.closest(".seen") && input !== document.activeElement);
  if (!unseen) return;
  event.preventDefault(); // nothing doubtful is filed before it was shown
  unseen.focus();
});
form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.target.name === "find" || !event.target.matches("input, select")) return;
  event.preventDefault();
  if (event.repeat) return; // a held key must not accept values unseen
  goOn(event.target);
});
finish.addEventListener("keydown", (event) => event.repeat && event.preventDefault());
for (const rect of document.querySelectorAll(".sheet [data-for]")) {
  rect.addEventListener("click", () => document.getElementById(rect.dataset.for).focus());
}
for (const input of doubtful) input.setAttribute("aria-describedby", `${input.id}_error`);
goOn(null);
