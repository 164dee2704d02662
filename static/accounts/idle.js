// Takes a record off an unattended screen when the session ends. Typing and scrolling count as being there.
(() => {
  const url = document.currentScript.dataset.session;
  let active = false;
  for (const name of ["keydown", "pointerdown", "wheel"]) addEventListener(name, () => (active = true), { passive: true });
  setInterval(async () => {
    const headers = active ? {} : { "X-Poll": "1" };
    active = false;
    const answer = await fetch(url, { headers }).then((response) => response.json()).catch(() => null);
    if (answer?.seconds_left > 0 || !answer) return;
    document.body.replaceChildren();
    location.replace(location.pathname);
  }, 30000);
})();
