const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
let latest = "";

async function refresh() {
  const query = new URLSearchParams(location.search);
  query.set("run", location.hash.slice(1));
  const reply = await fetch(`distfs/state?${query}`);
  if (!reply.ok) throw new Error(reply.statusText);
  const text = await reply.text();
  if (text === latest) return;
  const state = JSON.parse((latest = text));
  const parts = new DOMParser().parseFromString(state.html, "text/html");
  for (const part of [...parts.body.children]) {
    const old = document.getElementById(part.id);
    if (old.outerHTML === part.outerHTML) continue;
    const scrolled = old.scrollTop;
    old.replaceWith(part);
    part.scrollTop = scrolled;
  }
  await draw(state.series);
}

async function follow() {
  for (;;) {
    const hasResponded = document.hidden || (await refresh().then(() => true, () => false));
    document.getElementById("gone").hidden = hasResponded;
    await pause(hasResponded ? 1000 : 10000);
  }
}

// Every request forwards the page's query string, which holds the token.
document.getElementById("dask").search = location.search;
const figureScript = document.createElement("script");
figureScript.src = `distfs/script.js${location.search}`;
figureScript.onload = () => {
  addEventListener("hashchange", refresh);
  follow();
};
document.body.append(figureScript);
