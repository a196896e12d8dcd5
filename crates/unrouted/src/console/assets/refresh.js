// Keeps all of a page as new as its "Checked at", or says why it cannot.
//
// The server marks what this script acts on:
//   data-refreshes     the page can change
//   data-address       where to get a page again that answers a form
//   data-changes-soon  the page waits for something
//   data-predicts      the page depends on what is being typed into this form

import { updateChildren } from "./update.js";

const REFRESH_INTERVAL_MS = 5000;
const SHORT_INTERVAL_MS = 1000;
const FETCH_TIMEOUT_MS = 15000;
const TYPING_PAUSE_MS = 200;
/** The fields of the publish form that decide a message's route. */
const ROUTING_FIELDS = ["key", "name", "type", "value"];

/** Responses can arrive out of order, and only the newest request's counts. */
let newestRequest = 0;

/** @param {number} milliseconds */
function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

function addressToFetch() {
  const url = new URL(location.href);
  const form = document.querySelector("[data-predicts]");
  if (form instanceof HTMLFormElement) {
    const typed = new URLSearchParams();
    for (const [field, value] of new FormData(form)) {
      if (ROUTING_FIELDS.includes(field)) typed.append(field, String(value));
    }
    if (url.searchParams.has("meant")) typed.set("meant", url.searchParams.get("meant") ?? "");
    url.searchParams.set("typed", typed.toString());
  }
  return url;
}

/** Returns null if the console does not answer. */
async function fetchPage() {
  try {
    const response = await fetch(addressToFetch(), {
      headers: { "unrouted-refresh": "1" },
      signal: AbortSignal.timeout(FETCH_TIMEOUT_MS),
    });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return { response, page };
  } catch {
    return null;
  }
}

/**
 * Shows one of the alerts, and greys the page so that nobody takes old data for current data.
 * @param {string | null} id null if the page is up to date
 */
function markOutdated(id) {
  document.body.classList.toggle("outdated", id !== null);
  for (const alert of document.querySelectorAll("#offline, #signed-out, #cannot-update")) {
    alert.toggleAttribute("hidden", alert.id !== id);
  }
}

/** @param {string} signInAddress */
function markSignedOut(signInAddress) {
  const url = new URL(signInAddress);
  // The other tab is only for signing in, so it must not take this page's form.
  url.searchParams.delete("next");
  document.getElementById("sign-in-again")?.setAttribute("href", url.href);
  markOutdated("signed-out");
}

/**
 * If the page has become an error page, what was typed or fetched stays below the error.
 * @param {Document} page
 */
function show(page) {
  const problem = page.querySelector("#problem > .notice");
  const isWorthKeeping = document.querySelector("#page :is(form[method=post], #messages)");
  const keepsContent = problem !== null && isWorthKeeping !== null;
  document.getElementById("page")?.toggleAttribute("data-kept", keepsContent);
  if (keepsContent) page.getElementById("cannot-update")?.append(problem);
  updateChildren(document.body, page.body);
  markOutdated(keepsContent ? "cannot-update" : null);
  document.dispatchEvent(new Event("page-updated"));
}

async function refresh() {
  newestRequest += 1;
  const thisRequest = newestRequest;
  const fetched = await fetchPage();
  // While a form is being sent, it must stay as it is.
  if (thisRequest !== newestRequest || document.querySelector(".busy")) return;
  if (fetched?.response.redirected && fetched.page.querySelector(".sign-in")) {
    markSignedOut(fetched.response.url);
  } else if (fetched?.page.getElementById("alerts") && !fetched.response.redirected) {
    show(fetched.page);
  } else {
    // An error page from a proxy is no page of the console either.
    markOutdated("offline");
  }
}

async function refreshIfVisible() {
  if (!document.hidden && document.querySelector("[data-refreshes]")) await refresh();
}

async function keepRefreshing() {
  while (true) {
    const changesSoon = document.querySelector("[data-changes-soon]") !== null;
    await sleep(changesSoon ? SHORT_INTERVAL_MS : REFRESH_INTERVAL_MS);
    await refreshIfVisible();
  }
}

/** A reload then asks for the answer again, and does not send the form again. */
function takeAddressOfAnswer() {
  const address = document.querySelector("[data-address]")?.getAttribute("data-address");
  if (address) history.replaceState(null, "", address);
}

let typingPause = 0;
document.addEventListener("input", ({ target }) => {
  if (!(target instanceof Element) || !target.closest("[data-predicts]")) return;
  if (!ROUTING_FIELDS.includes(target.getAttribute("name") ?? "")) return;
  clearTimeout(typingPause);
  typingPause = setTimeout(refresh, TYPING_PAUSE_MS);
});
document.addEventListener("visibilitychange", refreshIfVisible);
// The Back button can bring a page back as it was.
addEventListener("pageshow", (event) => event.persisted && refreshIfVisible());

takeAddressOfAnswer();
void keepRefreshing();
