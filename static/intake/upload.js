// Sends dropped or chosen files and folders in parts, with progress. Without it the form still works.
(() => {
  const PART_FILES = 40;
  const PART_BYTES = 16 << 20;
  const form = document.getElementById("upload");
  const [chosen, trouble] = ["chosen", "trouble"].map((id) => document.getElementById(id));
  const bar = form.querySelector("progress");
  const button = form.querySelector("[type=submit]");
  const folder = Object.assign(document.createElement("input"), { type: "file", webkitdirectory: true });
  const count = (n) => `${n.toLocaleString("en")} file${n === 1 ? "" : "s"}`;
  let queue = [];
  let batch, url;
  let missed = [];

  function choose(files) {
    const hidden = ({ path }) => path.split("/").slice(1).some((part) => part.startsWith("."));
    queue = files.filter((one) => !hidden(one));
    chosen.textContent = queue.length === 1 ? queue[0].path : `${count(queue.length)} chosen`;
  }

  async function* walk(entry) {
    const path = entry.fullPath.slice(1);
    try {
      if (entry.isFile) return yield { path, file: await new Promise((...settle) => entry.file(...settle)) };
      const reader = entry.createReader();
      // A folder is listed a hundred entries at a time.
      for (let some; (some = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
        for (const inner of some) yield* walk(inner);
      }
    } catch {
      missed.push(`${path} cannot be opened.`);
    }
  }

  function post(part, last, onprogress) {
    const body = new FormData(form);
    body.delete("files");
    body.set("part", last ? "last" : "more");
    if (batch) body.set("batch", batch);
    for (const { path, file } of part) {
      body.append("files", file);
      body.append("paths", path);
    }
    return new Promise((resolve, onerror) => {
      const request = Object.assign(new XMLHttpRequest(), { responseType: "json", onerror });
      request.onload = () => (request.response?.batch ? resolve(request.response) : onerror());
      request.upload.onprogress = onprogress;
      request.open("POST", form.action);
      request.send(body);
    });
  }

  function complain(text) {
    trouble.replaceChildren(text);
    if (url) trouble.append(" ", Object.assign(document.createElement("a"), { href: url, textContent: "See the files that arrived." }));
    trouble.hidden = false;
  }

  async function send() {
    const most = Number(form.dataset.mostBytes);
    for (const { path, file } of queue) {
      if (file.size > most) missed.push(`${path} is larger than the limit of ${most >> 20} MB. Export it in smaller parts.`);
    }
    queue = queue.filter(({ file }) => file.size <= most);
    if (!queue.length) return complain(missed.splice(0).join(" ") || "Choose at least one file.");
    const total = queue.length;
    Object.assign(bar, { hidden: false, value: 0, max: total });
    button.disabled = trouble.hidden = true;
    try {
      while (queue.length) {
        let bytes = 0;
        const part = queue.slice(0, PART_FILES).filter(({ file }, at) => (bytes += file.size) <= PART_BYTES || !at);
        const done = total - queue.length;
        chosen.textContent = `Sent ${done.toLocaleString("en")} of ${count(total)}`;
        ({ batch, url } = await post(part, part.length === queue.length, (event) => {
          bar.value = done + (part.length * event.loaded) / event.total;
        }));
        queue.splice(0, part.length);
      }
      button.disabled = false;
      if (missed.length) complain(missed.splice(0).join(" "));
      else location.assign(url);
      batch = undefined;
    } catch {
      button.disabled = false;
      complain(`${count(queue.length)} did not arrive: the connection was lost, you were signed out, or the server's disk is full. Press Upload to send them again.`);
    }
    bar.hidden = true;
  }

  for (const input of [form.elements.files, folder]) {
    input.addEventListener("change", () => {
      if (!button.disabled) choose([...input.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
    });
  }
  document.getElementById("folder").addEventListener("click", () => folder.click());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    send();
  });
  document.addEventListener("dragover", (event) => {
    event.preventDefault();
    form.classList.add("dragging");
  });
  document.addEventListener("dragleave", () => form.classList.remove("dragging"));
  document.addEventListener("drop", async (event) => {
    event.preventDefault();
    form.classList.remove("dragging");
    if (button.disabled) return;
    const dropped = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
    const files = [];
    for (const [entry, file] of dropped.map((item) => [item.webkitGetAsEntry(), item.getAsFile()])) {
      if (!entry) files.push({ path: file.name, file });
      else for await (const one of walk(entry)) files.push(one);
    }
    choose(files);
    send();
  });
  addEventListener("beforeunload", (event) => button.disabled && event.preventDefault());
})();
