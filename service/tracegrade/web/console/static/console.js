// Shortcuts and live updates. Every page works without them.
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
  if (target.matches("[data-tick]")) {
    for (const box of target.form.querySelectorAll("[name=ids]")) box.checked = target.dataset.tick === "all";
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
    const focused = document.activeElement;
    update(document.querySelector(".outages"), fresh.querySelector(".outages"));
    update(live, fresh.querySelector("main > div:not(.outages)"));
    refocus(focused);
  }
}

keepFresh();
