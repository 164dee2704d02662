document.getElementById("tick-likely").addEventListener("click", () => {
  document.querySelectorAll("[data-likely]").forEach((box) => (box.checked = true));
});
