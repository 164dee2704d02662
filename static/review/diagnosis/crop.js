// Draws the crop form's square on the picture, and lets a click or a drag set it.
for (const form of document.querySelectorAll("[data-crop]")) {
  const svg = form.querySelector("svg");
  const { left, top, side } = form.elements;
  const { width, height } = svg.viewBox.baseVal;
  const radii = Number(svg.dataset.radii); // disc radii from the square's centre to its edge
  const clamp = (value, low, high) => Math.round(Math.min(Math.max(value, low), high));
  const set = (shape, values) => Object.entries(values).forEach(([name, value]) => svg.querySelector(shape).setAttribute(name, value));
  const at = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());

  function draw() {
    const [x, y, size] = [left, top, side].map((input) => Math.max(Number(input.value), 0));
    set("rect", { x, y, width: size, height: size });
    set("circle", { cx: x + size / 2, cy: y + size / 2, r: size / 2 / radii });
  }

  function place(centre, size) {
    side.value = size = clamp(size, Number(side.min), Math.min(width, height));
    left.value = clamp(centre.x - size / 2, 0, width - size);
    top.value = clamp(centre.y - size / 2, 0, height - size);
    draw();
  }

  let centre;
  svg.addEventListener("pointerdown", (event) => {
    svg.setPointerCapture(event.pointerId);
    place((centre = at(event)), Number(side.value));
  });
  svg.addEventListener("pointermove", (event) => {
    if (!svg.hasPointerCapture(event.pointerId)) return;
    const { x, y } = at(event);
    const size = 2 * radii * Math.hypot(x - centre.x, y - centre.y);
    if (size >= Number(side.min)) place(centre, size);
  });
  form.addEventListener("input", draw);
  draw();
}
