// Keeps pages up to date, and makes forms easier to use. Every page also works without it.
//
// The server marks what this script acts on:
//   data-refreshes    the page reloads its live parts in the background
//   data-live         a live part, which is replaced by its new version with the same id
//   data-until-ready  the page has nothing to show yet
//   data-predicts     the form updates #prediction while the user types
//   data-search       the input that the "/" key focuses
//   data-add-row      the button that adds a header or an argument
"use strict";

const REFRESH_INTERVAL_MS = 5000;
const NOT_READY_INTERVAL_MS = 1000;
const FETCH_TIMEOUT_MS = 15000;
const TYPING_PAUSE_MS = 200;
/** The fields of the publish form that decide a message's route. */
const ROUTING_FIELDS = ["key", "name", "type", "value"];

// The theme must be set before the first paint. A module would run too late for that.
document.documentElement.dataset["theme"] = localStorage.getItem("theme") ?? "";

/** @param {number} milliseconds */
function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * Fetches a page in the background. Returns null if the console does not answer.
 * @param {string | URL} url
 */
async function fetchPage(url) {
  try {
    const response = await fetch(url, {
      headers: { "unrouted-refresh": "1" },
      signal: AbortSignal.timeout(FETCH_TIMEOUT_MS),
    });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return { response, page };
  } catch {
    return null;
  }
}

// Refreshing

function isWaitingForData() {
  return document.querySelector("[data-until-ready]") !== null;
}

async function keepRefreshing() {
  document.addEventListener("visibilitychange", refreshIfVisible);
  while (true) {
    await sleep(isWaitingForData() ? NOT_READY_INTERVAL_MS : REFRESH_INTERVAL_MS);
    await refreshIfVisible();
  }
}

async function refreshIfVisible() {
  if (document.hidden) return;
  const fetched = await fetchPage(location.href);
  // A form is being sent. A reload now would lose the answer to that write.
  if (document.querySelector(".busy")) return;
  if (fetched === null) {
    setOffline(true);
    return;
  }

  const { response, page } = fetched;
  // Every page of the console has #staleness. An error page from a proxy does not.
  const isConsolePage = page.getElementById("staleness") !== null;
  const hasSessionEnded = response.redirected;
  const hasDataArrived = isWaitingForData() && response.ok;
  const hasNewProblem = isConsolePage && !response.ok && !document.getElementById("problem");
  if (hasSessionEnded || hasDataArrived || hasNewProblem) {
    location.reload();
    return;
  }
  setOffline(!isConsolePage);
  for (const part of document.querySelectorAll("[data-live]")) {
    const newPart = page.getElementById(part.id);
    if (newPart && !isInUse(part) && !part.isEqualNode(newPart)) {
      replaceKeepingFocus(part, newPart);
    }
  }
}

/**
 * Dims the page and shows a warning, so that nobody takes old data for current data.
 * @param {boolean} isOffline
 */
function setOffline(isOffline) {
  document.body.classList.toggle("offline", isOffline);
  document.getElementById("offline")?.toggleAttribute("hidden", !isOffline);
}

/**
 * Whether the user has selected text or opened a menu in this part.
 * @param {Element} part
 */
function isInUse(part) {
  const selection = getSelection();
  if (selection !== null && !selection.isCollapsed && part.contains(selection.anchorNode)) {
    return true;
  }
  return part.querySelector("details[open]") !== null;
}

/** @param {Element} part */
function focusableElements(part) {
  return [...part.querySelectorAll("a, summary")];
}

/**
 * @param {Element} part
 * @param {Element} newPart
 */
function replaceKeepingFocus(part, newPart) {
  const index = focusableElements(part).findIndex((element) => element === document.activeElement);
  part.replaceWith(newPart);
  const toFocus = focusableElements(newPart)[index];
  if (toFocus instanceof HTMLElement) toFocus.focus({ preventScroll: true });
}

// Predicting a route

/** @param {HTMLFormElement} form */
function keepPredicting(form) {
  let latestEdit = 0;
  form.addEventListener("input", async () => {
    latestEdit += 1;
    const thisEdit = latestEdit;
    await sleep(TYPING_PAUSE_MS);
    if (thisEdit !== latestEdit) return;
    const prediction = await fetchPrediction(form);
    // Responses can arrive out of order.
    if (thisEdit !== latestEdit) return;
    document.getElementById("prediction")?.replaceChildren(...prediction);
  });
}

/** @param {HTMLFormElement} form */
async function fetchPrediction(form) {
  const url = new URL(form.action);
  for (const [field, value] of new FormData(form)) {
    if (ROUTING_FIELDS.includes(field)) url.searchParams.append(field, String(value));
  }
  const fetched = await fetchPage(url);
  const prediction = fetched?.page.getElementById("prediction");
  if (!prediction) return ["There is no prediction, because the console does not answer."];
  return prediction.childNodes;
}

// Buttons, menus and keys

/**
 * Adds an empty row for a header or an argument.
 * @param {Element} button
 */
function addRow(button) {
  const rows = button.closest("fieldset")?.querySelectorAll(".row") ?? [];
  const lastRow = [...rows].at(-1);
  const newRow = lastRow?.cloneNode(true);
  if (!lastRow || !(newRow instanceof Element)) return;
  for (const input of newRow.querySelectorAll("input")) {
    input.value = "";
  }
  lastRow.after(newRow);
  newRow.querySelector("input")?.focus();
}

function switchTheme() {
  const root = document.documentElement;
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const currentTheme = root.dataset["theme"] || systemTheme;
  const newTheme = currentTheme === "dark" ? "light" : "dark";
  root.dataset["theme"] = newTheme;
  localStorage.setItem("theme", newTheme);
}

/** @param {Element | null} menuToKeep */
function closeMenusExcept(menuToKeep) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (menu !== menuToKeep) menu.removeAttribute("open");
  }
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  closeMenusExcept(target.closest(".menu"));
  if (target.matches("[data-add-row]")) addRow(target);
  if (target.id === "theme") switchTheme();
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeMenusExcept(null);

  const { target } = event;
  const isTyping = target instanceof Element && target.matches("input, textarea, select");
  const search = document.querySelector("[data-search]");
  if (event.key === "/" && !isTyping && search instanceof HTMLElement) {
    event.preventDefault();
    search.focus();
  }
});

// A form is busy from its first submit, so that a double click does not write twice.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (form.classList.contains("busy")) event.preventDefault();
  form.classList.add("busy");
});

// The browser's Back button can restore a page while its form is still marked busy.
addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll(".busy")) {
    form.classList.remove("busy");
  }
});

document.addEventListener("DOMContentLoaded", () => {
  const publishForm = document.querySelector("[data-predicts]");
  if (publishForm instanceof HTMLFormElement) keepPredicting(publishForm);
  if (document.querySelector("[data-refreshes]")) void keepRefreshing();
});
