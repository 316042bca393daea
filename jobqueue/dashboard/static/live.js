// Keeps the page current: fetches it again, and updates each part marked data-live that the user is not using.

import { morph } from "./morph.js";

const EVERY = 2000;
const WHILE_PENDING = 600;
const CLOCKS = {
  minute: new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" }),
  full: new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" }),
};

const mode = document.body.dataset.updates;
const button = document.getElementById("live");
const trouble = document.getElementById("trouble");
let paused = sessionStorage.getItem("jobqueue-paused") === "true";
let updated = new Date();
let pressing = false;
let fetching = false;
let timer;

const parts = (page) => [...page.querySelectorAll("[data-live]")];
const layout = (page) => parts(page).map((part) => part.id).join();
const pending = () => document.querySelector("[data-pending]") !== null;

function localise(page) {
  for (const time of page.querySelectorAll("time[data-clock]")) {
    time.textContent = CLOCKS[time.dataset.clock].format(new Date(time.dateTime));
  }
}

function inUse(part, page) {
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(part, true)) return true;
  if (part.querySelector("input[type=checkbox]:checked")) return true;
  const focused = document.activeElement;
  if (!part.contains(focused)) return false;
  // The focused control must survive the update, and still lead to the same place.
  const twin = page.getElementById(focused.closest("[id]").getAttribute("id"));
  const same = (other) => other.nodeName === focused.nodeName && other.getAttribute("href") === focused.getAttribute("href");
  return !twin || ![twin, ...twin.querySelectorAll(focused.localName)].some(same);
}

function show(state) {
  button.dataset.state = paused ? "paused" : state;
  button.textContent = { live: "Live", held: "Holding", paused: "Paused", offline: "Offline" }[button.dataset.state];
}

function complain(reason) {
  const text = `${reason} This page is as of ${CLOCKS.full.format(updated)}.`;
  if (trouble.textContent !== text) trouble.textContent = text;
  trouble.hidden = mode === "retry";
  show("offline");
}

async function update() {
  let response, page;
  try {
    response = await fetch(location.href, { redirect: "error", signal: AbortSignal.timeout(30000) });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return complain("The dashboard's server cannot be reached, or wants you to sign in again.");
  }
  if (!response.ok) {
    const reason = page.querySelector("#reason, [role=alert]:not([hidden])");
    return complain(reason?.textContent ?? `The server answered with status ${response.status}.`);
  }
  if (mode === "retry" || layout(page) !== layout(document)) return location.reload();
  if (pressing || (paused && !pending())) return;
  localise(page);
  const held = parts(document).filter((part) => inUse(part, page));
  for (const part of parts(document)) if (!held.includes(part)) morph(part, page.getElementById(part.id));
  updated = new Date();
  trouble.hidden = true;
  show(held.length ? "held" : "live");
  document.dispatchEvent(new Event("updated"));
}

async function tick() {
  if (fetching) return;
  clearTimeout(timer);
  if (document.hidden || (paused && mode === "live" && !pending())) return;
  fetching = true;
  try {
    await update();
  } finally {
    fetching = false;
    schedule();
  }
}

function schedule() {
  timer = setTimeout(tick, pending() && trouble.hidden ? WHILE_PENDING : EVERY);
}

localise(document);
if (mode !== "none") {
  button.hidden = mode !== "live";
  button.addEventListener("click", () => {
    paused = !paused;
    sessionStorage.setItem("jobqueue-paused", paused);
    show("live");
    tick();
  });
  // Nothing may move between the press and the release of a click.
  for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
    addEventListener(type, () => (pressing = type === "pointerdown"));
  }
  document.addEventListener("visibilitychange", tick);
  // A page out of the back/forward cache holds what was typed and stored when it was left.
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
  show("live");
  schedule();
}
