// Shortcuts, the time zone and live updates. Every page works without them.
"use strict";

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  // On a Thai or Russian layout the letter differs, so the key's place stands in.
  const key = /^[!-~]$/.test(event.key) ? event.key : event.code.replace("Key", "");
  const target = document.querySelector(`[data-key="${CSS.escape(key.toLowerCase())}"]`);
  if (!target) return;
  event.preventDefault();
  if (target.matches("input, textarea")) target.focus();
  else target.click();
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-back]")) history.back();
  if (target.matches("[data-zone]")) {
    localStorage.setItem(ZONE, inOwnZone() ? "utc" : "own");
    location.reload();
  }
  if (target.matches("[data-tick]")) {
    for (const box of target.form.querySelectorAll("[name=ids]")) box.checked = target.dataset.tick === "all";
  }
});

const ZONE = "tracegrade.zone";
const inOwnZone = () => localStorage.getItem(ZONE) === "own";
const twoDigits = (number) => String(Math.floor(number)).padStart(2, "0");

function offsetAt(time) {
  const minutes = -time.getTimezoneOffset();
  return `${minutes < 0 ? "-" : "+"}${twoDigits(Math.abs(minutes) / 60)}:${twoDigits(Math.abs(minutes) % 60)}`;
}

// Such as 2027-01-02 10:00, by the browser's clock.
function wallClock(time) {
  return new Date(time - time.getTimezoneOffset() * 60000).toISOString().slice(0, 16).replace("T", " ");
}

function showZone(page) {
  const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const toggle = page.querySelector("[data-zone]");
  if (!toggle) return;
  toggle.hidden = false;
  toggle.textContent = inOwnZone() ? "Use UTC" : "Use my time zone";
  if (!inOwnZone()) return;
  page.querySelector("[data-zone-name]").textContent = `Times are in ${own}`;
  const zoned = (time) => wallClock(time) + offsetAt(time);
  for (const shown of page.querySelectorAll("time[datetime]")) {
    shown["zoned" in shown.dataset ? "textContent" : "title"] = zoned(new Date(shown.dateTime));
  }
  for (const note of page.querySelectorAll(".tg-chart title")) {
    note.textContent = note.textContent.replace(/(\S+) (\d\d:\d\dZ)/, (_, day, hour) => zoned(new Date(`${day}T${hour}`)));
  }
  for (const tick of page.querySelectorAll("[data-tick-time]")) {
    const time = new Date(tick.dataset.tickTime);
    const day = time.toLocaleDateString("en-US", { month: "short", day: "2-digit" });
    tick.textContent = tick.textContent.includes(":") ? wallClock(time).slice(11) : day;
  }
}

// The address keeps only the filters in use. A typed date gains the zone, so that a shared link means the same.
document.querySelector("[data-filters]")?.addEventListener("formdata", ({ target, formData }) => {
  for (const box of inOwnZone() ? target.querySelectorAll("[data-moment]") : []) {
    const [, day, hour] = box.value.trim().match(/^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?))?$/) ?? [];
    const typed = `${day}T${hour ?? "00:00"}`;
    if (day && !isNaN(new Date(typed))) formData.set(box.name, typed + offsetAt(new Date(typed)));
  }
  for (const name of new Set(formData.keys())) {
    const filled = formData.getAll(name).filter(Boolean);
    formData.delete(name);
    for (const value of filled) formData.append(name, value);
  }
});

// Changes only what differs, so that focus, typed text and open sections survive a refresh.
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeName === "DETAILS") fresh.toggleAttribute("open", shown.open);
  const alike = shown.cloneNode(false).isEqualNode(fresh.cloneNode(false));
  if (!alike) return shown.replaceWith(fresh);
  const [old, next] = [[...shown.childNodes], [...fresh.childNodes]];
  next.forEach((child, index) => (index < old.length ? update(old[index], child) : shown.append(child)));
  for (const extra of old.slice(next.length)) extra.remove();
}

// Where the page's shape changed, the control may have been replaced by its twin.
function refocus(control) {
  if (control.isConnected) return;
  const twin = [...document.getElementsByTagName(control.tagName)].find((other) => other.isEqualNode(control));
  if (twin && "value" in control) twin.value = control.value;
  twin?.focus({ preventScroll: true });
}

async function keepFresh() {
  for (let live; (live = document.querySelector("[data-refresh]")); ) {
    await new Promise((resume) => setTimeout(resume, live.dataset.refresh * 1000));
    if (document.hidden || !getSelection().isCollapsed || document.querySelector("form [role=alert]")) continue;
    const response = await fetch(location.href).catch(() => null);
    if (response?.redirected) return location.reload(); // the login has ended
    if (!response?.ok) continue;
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    showZone(fresh);
    const focused = document.activeElement;
    update(document.querySelector(".outages"), fresh.querySelector(".outages"));
    update(live, fresh.querySelector("main > div:not(.outages)"));
    refocus(focused);
  }
}

showZone(document);
keepFresh();
