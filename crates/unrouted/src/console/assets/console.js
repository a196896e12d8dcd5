// Keeps pages current and makes forms pleasant. Every page works without it.
"use strict";

const REFRESH_MS = 5000;
const PREDICT_MS = 200;

// Before the first paint, which is why this is no module.
document.documentElement.dataset["theme"] = localStorage.getItem("theme") ?? "";

/** @param {string | URL} url */
async function load(url) {
  const response = await fetch(url, { headers: { "unrouted-refresh": "1" }, signal: AbortSignal.timeout(3 * REFRESH_MS) });
  return { response, page: new DOMParser().parseFromString(await response.text(), "text/html") };
}

/** Replaces a part with its newer self, unless someone is using it.
 * @param {Element} part
 * @param {Element} newer */
function renew(part, newer) {
  const selection = getSelection();
  const isSelected = selection !== null && !selection.isCollapsed && part.contains(selection.anchorNode);
  if (isSelected || part.querySelector("details[open]") || part.isEqualNode(newer)) return;
  const stops = (/** @type {Element} */ within) => [...within.querySelectorAll("a, summary")];
  const focused = stops(part).findIndex((stop) => stop === document.activeElement);
  part.replaceWith(newer);
  const stop = stops(newer)[focused];
  if (stop instanceof HTMLElement) stop.focus({ preventScroll: true });
}

async function refresh() {
  const loaded = await load(location.href).catch(() => null);
  // A reload would cut off the answer to a write.
  if (document.querySelector(".busy")) return;
  const isWaiting = document.querySelector("[data-until-ready]") !== null;
  if (loaded?.response.redirected || (isWaiting && loaded?.response.ok)) return location.reload();
  // An old page must not pass for a current one.
  const isCurrent = loaded?.page.getElementById("staleness") != null;
  document.body.classList.toggle("offline", !isCurrent);
  document.getElementById("offline")?.toggleAttribute("hidden", isCurrent);
  if (loaded && isCurrent && !loaded.response.ok && !document.getElementById("problem")) return location.reload();
  for (const part of document.querySelectorAll("[data-live]")) {
    const newer = loaded?.page.getElementById(part.id);
    if (newer) renew(part, newer);
  }
}

async function keepRefreshing() {
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, document.querySelector("[data-until-ready]") ? 1000 : REFRESH_MS));
    if (!document.hidden) await refresh();
  }
}

/** @param {HTMLFormElement} form */
function keepPredicting(form) {
  let latest = 0;
  form.addEventListener("input", async () => {
    const own = ++latest;
    await new Promise((resolve) => setTimeout(resolve, PREDICT_MS));
    if (own !== latest) return;
    const url = new URL(form.action);
    for (const [field, value] of new FormData(form)) {
      if (["key", "name", "type", "value"].includes(field)) url.searchParams.append(field, String(value));
    }
    const newer = (await load(url).catch(() => null))?.page.getElementById("prediction");
    const shown = newer ? newer.childNodes : ["No prediction: the console does not answer."];
    if (own === latest) document.getElementById("prediction")?.replaceChildren(...shown);
  });
}

/** @param {Element} button */
function addRow(button) {
  const last = [...(button.closest("fieldset")?.querySelectorAll(".row") ?? [])].at(-1);
  const row = last?.cloneNode(true);
  if (!(row instanceof Element)) return;
  row.querySelectorAll("input").forEach((input) => (input.value = ""));
  last?.after(row);
  row.querySelector("input")?.focus();
}

function switchTheme() {
  const root = document.documentElement;
  const current = root.dataset["theme"] || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset["theme"] = current === "dark" ? "light" : "dark";
  localStorage.setItem("theme", root.dataset["theme"]);
}

/** @param {Element | null} except */
function closeMenus(except) {
  document.querySelectorAll(".menu[open]").forEach((menu) => menu === except || menu.removeAttribute("open"));
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  closeMenus(target.closest(".menu"));
  if (target.matches("[data-add-row]")) addRow(target);
  if (target.id === "theme") switchTheme();
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[data-slash]");
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  if (event.key === "Escape") closeMenus(null);
  if (event.key === "/" && !isTyping && search instanceof HTMLElement) {
    event.preventDefault();
    search.focus();
  }
});

// A double click must not write twice.
document.addEventListener("submit", (event) => {
  if (!(event.target instanceof HTMLFormElement) || event.target.method !== "post") return;
  if (event.target.classList.contains("busy")) event.preventDefault();
  event.target.classList.add("busy");
});
addEventListener("pageshow", () => document.querySelectorAll(".busy").forEach((form) => form.classList.remove("busy")));

document.addEventListener("DOMContentLoaded", () => {
  const predicting = document.querySelector("[data-predicts]");
  if (predicting instanceof HTMLFormElement) keepPredicting(predicting);
  if (document.querySelector("[data-refreshes]")) void keepRefreshing();
});
