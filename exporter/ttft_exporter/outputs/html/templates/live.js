"use strict";
// Fetches the page again and changes only what differs, so that focus and selected text stay.
const EVERY_MS = 5000, STALE_MS = 15000, PATIENCE_MS = 2000, GIVE_UP_MS = 60000;
const [age, warning, pause] = ["age", "stale", "pause"].map((id) => document.getElementById(id));
let updatedAt = Date.now(), askedAt = null, failure = "", isPaused = false, timer;
let title = document.title;
// A page of many models takes the sidecar seconds, so it is asked for less often and given longer.
let took = Array(2).fill(performance.getEntriesByType("navigation")[0]?.responseStart ?? 0);
const usually = () => Math.min(...took);
const askLater = () => { timer = setTimeout(refresh, Math.max(EVERY_MS, 4 * usually())); };

async function refresh() {
  clearTimeout(timer);
  if (askedAt !== null || isPaused) return;
  askedAt = Date.now();
  try {
    // Not location.href: fetch refuses an address with a password in it.
    const reply = await fetch(location.origin + location.pathname + location.search, {
      cache: "no-store", signal: AbortSignal.timeout(GIVE_UP_MS),
    });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!reply.ok || !page.getElementById("stale")) {
      failure = `The answer was not the status page (HTTP ${reply.status}).`;
    } else if (!isPaused) {
      for (const part of ["main", "#window"]) update(document.querySelector(part), page.querySelector(part));
      took = [took[1], Date.now() - askedAt];
      [title, updatedAt, failure] = [page.title, Date.now(), ""];
    }
  } catch {
    failure = "The sidecar does not answer.";
  }
  askedAt = null;
  askLater();
  showAge();
}

function showAge() {
  const now = Date.now(), seconds = Math.max(Math.round((now - updatedAt) / 1000), 0);
  // A hidden tab's timers are slow, so age alone says nothing of the sidecar.
  const isLate = askedAt !== null && now - askedAt > PATIENCE_MS + 2 * usually();
  const why = isPaused ? "Updates are paused." : failure || (isLate ? "The sidecar does not answer." : "");
  const isStale = now - updatedAt > STALE_MS && why !== "";
  const text = isStale ? `These figures are out of date. ${why} Things may have changed since.` : "";
  if (warning.textContent !== text) warning.textContent = text;  // a screen reader says each change
  age.textContent = `Updated ${seconds < 120 ? `${seconds} s` : `${Math.floor(seconds / 60)} min`} ago`;
  document.body.classList.toggle("is-stale", isStale);
  document.title = isStale ? "Out of date: TTFT budget" : title;
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) return updateText(old, fresh.data);
  // What the reader opened or closed stays so, until the page itself changes its mind.
  if (old.nodeName === "DETAILS" && old.dataset.begins === fresh.dataset.begins) fresh.open = old.open;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const kind = (node) => `${node.nodeName}#${node.id}.${node.classList?.[0]}`;
  const unused = [...old.childNodes];
  const wanted = [...fresh.childNodes].map((child) => {
    const index = unused.findIndex((node) => kind(node) === kind(child));
    if (index < 0) return child;
    const [kept] = unused.splice(index, 1);
    if (!kept.isEqualNode(child)) update(kept, child);
    return kept;
  });
  for (const node of unused) node.remove();
  // A node that is moved loses focus and selection, so the others move around it.
  const held = [document.activeElement, getSelection().anchorNode];
  const fixed = wanted.find((node) => held.some((inside) => node.contains(inside)));
  let next = null;
  for (const node of wanted.reverse()) {
    if (node !== fixed && (node.parentNode !== old || node.nextSibling !== next)) old.insertBefore(node, next);
    next = node;
  }
}

// Word by word, since a selection survives changes beside it and within it.
function updateText(node, text) {
  const [before, after] = [node.data, text].map((whole) => whole.split(/(?= )/));
  let offset = 0;
  after.forEach((word, index) => {
    if (word !== before[index]) node.replaceData(offset, before[index]?.length ?? 0, word);
    offset += word.length;
  });
  node.deleteData(offset, node.length - offset);
}

pause.onclick = () => {
  isPaused = !isPaused;
  pause.textContent = isPaused ? "Resume" : "Pause";
  refresh();
};
document.addEventListener("visibilitychange", refresh);
pause.hidden = false;
document.getElementById("unscripted").remove();
setInterval(showAge, 1000);
askLater();
showAge();
