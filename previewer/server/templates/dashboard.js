// Keeps each [data-live] part of a page current, and never disturbs someone who is using it.
const lost = document.getElementById("lost");
const live = document.querySelectorAll("[data-live]");
let asked = 0;

const isSelected = (node) => !getSelection().isCollapsed && getSelection().getRangeAt(0).intersectsNode(node);
const has = (node, selector) => node.matches?.(selector) || node.querySelector?.(selector);
const inUse = (node) => isSelected(node) || node.contains(document.activeElement) || has(node, ":popover-open, [data-keep]");

// Changes only what differs, so that all other nodes keep their focus, selection and scrolling.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data && !isSelected(old)) old.data = fresh.data;
    return;
  }
  // A dialog stays as it was read, and a field as it was typed. The page's key stays too.
  if (old.matches(":popover-open, [name=once]") || old.isEqualNode(fresh)) return;
  if (old.matches("form[data-current]") && !inUse(old)) renewIfUntouched(old, fresh);
  if (old.matches("input:not([type=hidden]), textarea, select")) return;
  if (old.dataset.version && old.dataset.version === fresh.dataset.version) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  if (old.matches("[data-follow]")) keepingTheEndInView(old, () => morphChildren(old, fresh));
  else morphChildren(old, fresh);
}

function renewIfUntouched(old, fresh) {
  const [fields, updates] = [old, fresh].map((form) => [...form.querySelectorAll("textarea")]);
  if (fields.some((each) => each.value !== each.defaultValue)) return;
  fields.forEach((each, index) => each.value = each.defaultValue = updates[index].defaultValue);
}

// Children are paired by their ids, and those without one by their kind and order.
function morphChildren(old, fresh) {
  const keyOf = (node) => `${node.nodeName} ${node.id ?? ""}`;
  const unpaired = new Map();
  for (const node of [...old.childNodes].reverse()) {
    if (!unpaired.get(keyOf(node))?.push(node)) unpaired.set(keyOf(node), [node]);
  }
  let previous = null;
  for (const update of [...fresh.childNodes]) {
    const node = unpaired.get(keyOf(update))?.pop();
    const isAhead = node && (!previous || previous.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING);
    if (node) morph(node, update);
    if (!isAhead && !(node && inUse(node))) previous ? previous.after(node ?? update) : old.prepend(node ?? update);
    previous = node ?? update;
  }
  for (const node of [...unpaired.values()].flat()) if (!inUse(node)) node.remove();
}

function keepingTheEndInView(box, change) {
  const atEnd = box.scrollTop + box.clientHeight > box.scrollHeight - 8 && !isSelected(box);
  change();
  if (atEnd) box.scrollTop = box.scrollHeight;
}

function showLine(line) {
  line.closest(".log").scrollTop = line.offsetTop - 60;
}

// Returns why the page may be out of date, if it may.
async function refresh() {
  const own = ++asked;
  const versions = [...document.querySelectorAll("[data-version]")].map((each) => each.dataset.version);
  const headers = { Accept: "text/html", "Previewer-Has": versions.join(" ") };
  const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(10000) });
  if (response.redirected) return "You are logged out, so this page is out of date. Reload it to log in.";
  if (response.status >= 500) throw new Error();
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.getElementById(live[0].id)) return `This page is out of date: ${fresh.querySelector("h1").textContent}.`;
  if (own !== asked) return;
  const logs = [...document.querySelectorAll("[data-follow]")];
  for (const part of live) morph(part, fresh.getElementById(part.id));
  for (const log of document.querySelectorAll("[data-follow]")) if (!logs.includes(log)) openLog(log);
  document.dispatchEvent(new Event("refreshed"));
}

async function refreshOrSay() {
  const why = await refresh().catch(() => "The server does not answer, so this page may be out of date. It keeps trying.");
  if (lost.textContent !== (why ?? "")) lost.textContent = why ?? "";
  lost.hidden = !why;
  document.body.classList.toggle("stale", Boolean(why));
}

async function keepRefreshing() {
  if (!document.hidden) await refreshOrSay();
  setTimeout(keepRefreshing, live[0].dataset.every ?? 1500);
}

function openLog(log) {
  const marked = log.querySelector(".marked");
  if (marked) showLine(marked);
  else log.scrollTop = log.scrollHeight;
}

if (live.length) setTimeout(keepRefreshing, 500);
document.querySelectorAll("[data-follow]").forEach(openLog);

for (const form of document.querySelectorAll("[data-filters]")) {
  let timer;
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = () => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", location.pathname + (query.size ? `?${query}` : ""));
    clearTimeout(timer);
    timer = setTimeout(refreshOrSay, 120);
  };
}

// What is shown only once must not come back with a reload.
const once = document.querySelector("[data-once]");
if (once) history.replaceState(null, "", once.dataset.once);

const fault = document.getElementById("fault");
if (fault) {
  // Reloading should show the page, and not send the form again.
  history.replaceState(null, "", location.pathname);
  fault.closest("[popover]")?.showPopover();
  (fault.closest("form")?.querySelector("input:not([type=hidden]), textarea") ?? fault).focus();
}

// The second half of a double click can land on the next page, and on another button.
addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.preventDefault(), true);
// The browser's own error page would take the place of what was typed.
addEventListener("submit", (event) => !lost.hidden && event.preventDefault());
// A page that the browser kept has a key that was already used.
addEventListener("pageshow", (event) => event.persisted && live.length && location.reload());

// A browser keeps a link's fragment through redirects, but not past the login page.
if (location.pathname === "/login" && location.hash) {
  for (const field of document.querySelectorAll("[name=next]")) field.value += location.hash;
  for (const link of document.querySelectorAll("#forge-login")) link.search += encodeURIComponent(location.hash);
}
