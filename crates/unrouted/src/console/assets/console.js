// Makes forms and menus easier to use. Every page also works without it.
//
// The server marks what this script acts on:
//   data-search   the input that the "/" key focuses
//   data-add-row  the button that adds a header or an argument
//   data-removes  a mode of "Get messages" that needs a reason
"use strict";

const MENU_MARGIN_PIXELS = 8;

// The theme must be set before the first paint. A module would run too late for that.
document.documentElement.dataset["theme"] = localStorage.getItem("theme") ?? "";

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

/**
 * Puts an open menu's items below their button, or above it if only there they fit on the screen.
 * @param {Element} menu
 */
function placeItems(menu) {
  const items = menu.querySelector(".items");
  if (!(items instanceof HTMLElement)) return;
  const button = menu.getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = items;
  const { clientWidth, clientHeight } = document.documentElement;
  const fitsBelow = button.bottom + height + MENU_MARGIN_PIXELS <= clientHeight;
  const top = fitsBelow ? button.bottom : button.top - height - MENU_MARGIN_PIXELS;
  const left = Math.min(button.left, clientWidth - width - MENU_MARGIN_PIXELS);
  items.style.position = "fixed";
  items.style.inset = `${Math.max(top, 0)}px auto auto ${Math.max(left, 0)}px`;
}

function placeOpenMenus() {
  for (const menu of document.querySelectorAll(".menu[open]")) placeItems(menu);
}

function askForReasonIfRemoving() {
  const reason = document.querySelector("#get label:has(.optional) [name=reason]");
  reason?.toggleAttribute("required", document.querySelector("[data-removes]:checked") !== null);
}

// These two events do not bubble.
document.addEventListener("toggle", placeOpenMenus, true);
document.addEventListener("scroll", placeOpenMenus, true);
for (const event of ["DOMContentLoaded", "change", "page-updated"]) {
  document.addEventListener(event, askForReasonIfRemoving);
  document.addEventListener(event, placeOpenMenus);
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

// A form is busy from its first submit, so that the user sees that it is on its way.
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
