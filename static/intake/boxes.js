// Dragging on the page fills in the cell that was last in focus. The cells are the truth.
(() => {
  const page = document.getElementById("page");
  const cells = [...document.querySelectorAll("[data-box]")];
  let current, start;

  function choose(cell) {
    current = cell;
    cells.forEach((one) => one.classList.toggle("current", one === cell));
  }

  function draw() {
    page.querySelectorAll(".box").forEach((box) => box.remove());
    for (const cell of cells) {
      const [left, top, right, bottom] = cell.value.trim().split(/\s+/).map(Number);
      if (!(right > left && bottom > top)) continue;
      const box = Object.assign(document.createElement("div"), { className: "box" });
      box.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
      box.append(Object.assign(document.createElement("span"), { textContent: cell.dataset.box }));
      page.append(box);
    }
  }

  function place({ clientX, clientY }) {
    const { left, top, width, height } = page.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map((v) => 100 * Math.min(Math.max(v, 0), 1));
  }

  page.classList.add("drawing");
  page.addEventListener("pointerdown", (event) => {
    start = place(event);
    page.setPointerCapture(event.pointerId);
  });
  page.addEventListener("pointermove", (event) => {
    if (!start) return;
    const end = place(event);
    const edges = [Math.min, Math.max].flatMap((pick) => [pick(start[0], end[0]), pick(start[1], end[1])]);
    current.value = edges.map((edge) => edge.toFixed(1)).join(" ");
    draw();
  });
  page.addEventListener("lostpointercapture", () => (start = null));
  for (const cell of cells) {
    cell.addEventListener("focus", () => choose(cell));
    cell.addEventListener("input", draw);
  }
  choose(cells[0]);
  draw();
})();
