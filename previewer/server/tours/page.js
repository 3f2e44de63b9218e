// Runs in each page before its own scripts. It holds the page still, and describes it.
// `steady` is null for a plain screenshot, and else lists the commits that are being compared.
(steady) => {
  const QUIET_MS = 150, SETTLE_MS = 2000, LOAD_MS = 10000, SHORT_TIMER_MS = 1000;
  const MAX_LINES = 1500, MAX_LINE = 1000, MAX_TEXT = 100000, MAX_LINKS = 500, MAX_URL = 1000;
  const { setTimeout, clearTimeout, requestAnimationFrame, cancelAnimationFrame } = window;
  const pause = (ms) => new Promise((done) => setTimeout(done, ms));
  const frame = () => Promise.race([new Promise(requestAnimationFrame), pause(100)]);

  // What is the page still doing?
  let activeAt = 0, inTimer = false;
  const timers = new Set(), frames = new Set(), changedAt = new Map();
  const observer = new MutationObserver((changes) => {
    activeAt = performance.now();
    for (const { target } of changes) changedAt.set(target.nodeType === 1 ? target : target.parentElement, activeAt);
  });
  observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
  window.requestAnimationFrame = (callback) => {
    const id = requestAnimationFrame((time) => { frames.delete(id); callback(time); });
    frames.add(id);
    return id;
  };
  window.cancelAnimationFrame = (id) => { frames.delete(id); cancelAnimationFrame(id); };
  window.setTimeout = (callback, ms = 0, ...rest) => {
    if (typeof callback !== "function") return setTimeout(callback, ms, ...rest);
    const id = setTimeout(() => {
      timers.delete(id);
      inTimer = true;
      try { callback(...rest); } finally { inTimer = false; }
    }, ms);
    // A timer that sets a timer is polling, and would be waited for in vain.
    if (ms < SHORT_TIMER_MS && !inTimer) timers.add(id);
    return id;
  };
  window.clearTimeout = (id) => { timers.delete(id); clearTimeout(id); };
  let seed = 12345;
  if (steady) {
    Math.random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
  }

  function* nodesIn(root) {
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT | NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      yield walker.currentNode;
      if (walker.currentNode.shadowRoot) yield* nodesIn(walker.currentNode.shadowRoot);
    }
  }

  const style = new CSSStyleSheet();
  style.replaceSync("* { caret-color: transparent !important; scroll-behavior: auto !important }");
  function holdStill() {
    if (!document.adoptedStyleSheets.includes(style)) document.adoptedStyleSheets.push(style);
    for (const each of document.querySelectorAll("[loading=lazy]")) each.loading = "eager";
    for (const each of document.querySelectorAll("video")) { each.pause(); each.currentTime = 0; }
    for (const each of document.querySelectorAll("svg")) each.pauseAnimations?.();
    for (const each of document.getAnimations()) {
      try { each.finish(); } catch { each.cancel(); } // an endless one cannot finish
    }
  }

  // Waits until the page is at rest, and says whether it came to rest.
  async function settle(mostMs, loadMs) {
    for (const began = performance.now(); ;) {
      holdStill();
      await frame();
      const isLoading = document.readyState !== "complete" || document.fonts.status !== "loaded"
        || [...document.images].some((each) => !each.complete)
        || document.querySelector("[aria-busy=true]");
      const isActive = timers.size || frames.size || performance.now() - activeAt < QUIET_MS;
      if (!isLoading && !isActive) return true;
      if (performance.now() - began > (isLoading ? loadMs : mostMs)) return false;
    }
  }

  // Text that differs between any two runs, and that two captures of one side can agree on by chance.
  const UNIT = "(?:sec(?:ond)?|min(?:ute)?|h(?:ou)?r|day|week|month|year)s?";
  const SPAN = `(?:(?:about|over|almost|less\\sthan)\\s)?(?:(?:a\\sfew|an?|\\d+)\\s${UNIT}|\\d+\\s?[smhd]|a\\smoment|moments)`;
  const VOLATILE = [
    [new RegExp(`\\b(?:${SPAN}(?:,?\\s${SPAN})?\\sago|just\\snow)\\b`, "gi"), () => "some time ago"],
    [/(?:\b|(?<=T))\d\d?:\d\d:\d\d(?:\.\d+)?/g, () => "00:00:00"],
    [/(?<=\b\d{4}(?:-\d\d-\d\d)?(?:T|,?\s(?:at\s)?))\d\d?:\d\d/g, () => "00:00"],
    [/\b(?:\d+(?:\.\d+)?\s?(?:ms|µs)|\d+\.\d{2,}\s?(?:s|secs?|seconds))\b/g, () => "0 ms"],
    [/\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b/gi, (text) => text.replace(/\w/g, "0")],
    [/[\w-]{16,}/g, (text) => /[a-z]\d+[a-z]+\d|\d[a-z]+\d+[a-z]/i.test(text) ? "0".repeat(text.length) : text],
    [/[0-9a-f]{7,40}/g, (text) => steady.some((sha) => sha.startsWith(text)) ? "0".repeat(text.length) : text],
  ];
  const steadied = (text) => VOLATILE.reduce((sofar, rule) => sofar.replace(...rule), text);

  function boxOf({ left, top, right, bottom }) {
    return [left + scrollX, top + scrollY, right + scrollX + 1, bottom + scrollY + 1]
      .map((each) => Math.min(1e7, Math.max(0, Math.floor(each))));
  }
  const isShown = (element) => element.checkVisibility({ visibilityProperty: true, opacityProperty: true });
  const isField = (node) => node.matches?.("textarea, input:not([type=hidden], [type=password], [type=checkbox], [type=radio], [type=file])");
  function blockOf(element) {
    while (element.parentElement && ["inline", "contents"].includes(getComputedStyle(element).display)) {
      element = element.parentElement;
    }
    return element;
  }

  function linesOf(nodes) {
    const lines = [[steady ? steadied(document.title) : document.title, [0, 0, 0, 0]]], range = new Range();
    let last = null;
    for (const node of nodes) {
      if (isField(node) && isShown(node)) {
        lines.push([node.value || node.placeholder, boxOf(node.getBoundingClientRect())]);
        last = null;
      }
      const parent = node.nodeType === 3 && (node.parentElement ?? node.parentNode.host);
      if (!parent || !isShown(parent)) continue;
      range.selectNode(node);
      const { top, bottom, width, height } = range.getBoundingClientRect(), block = blockOf(parent);
      if (node.data.trim() && (width <= 1 || height <= 1)) continue;
      if (block === last) {
        lines.at(-1)[0] += node.data;
        lines.at(-1)[1][3] = Math.max(lines.at(-1)[1][3], boxOf({ left: 0, top, right: 0, bottom })[3]);
      } else if (node.data.trim()) {
        const { left, right } = block.getBoundingClientRect();
        lines.push([node.data, boxOf({ left, top, right, bottom })]);
        last = block;
      }
    }
    let room = MAX_TEXT;
    return lines
      .map(([text, box]) => [text.replace(/\s+/g, " ").trim().slice(0, MAX_LINE).toWellFormed(), box])
      .filter(([text]) => text && (room -= text.length) > 0).slice(0, MAX_LINES);
  }

  // Apps have links that act, although a GET should not.
  const ACTS = /^\s*(?:(?:log|sign)[\s-]?(?:out|off)|delete|remove)\b/i;
  const LANGUAGE = /[?&](?:lang|language|locale|hl)=([a-z]{2})(?![a-z])/;
  function linksOf(nodes) {
    const links = nodes.filter((node) => node.matches?.("a[href]:not([download], [data-method], [data-turbo-method], [hreflang])"))
      .filter((link) => typeof link.href === "string" && link.href.length <= MAX_URL && !ACTS.test(link.textContent))
      .filter((link) => [undefined, (document.documentElement.lang || "en").slice(0, 2)].includes(LANGUAGE.exec(link.href)?.[1]));
    return [...new Set(links.map((link) => link.href))].slice(0, MAX_LINKS);
  }

  // Whether an element scrolls in the place of the page.
  const isPane = (node) => node.nodeType === 1 && node !== document.scrollingElement
    && node.clientHeight > innerHeight / 2 && node.clientWidth > innerWidth / 2
    && /auto|scroll/.test(getComputedStyle(node).overflowY);

  function describe() {
    const nodes = [...nodesIn(document)], recently = performance.now() - QUIET_MS;
    const moving = [...changedAt].filter(([element, at]) => at > recently && element?.isConnected);
    for (const node of steady ? nodes : []) {
      const key = isField(node) ? "value" : node.nodeType === 3 && !node.parentElement?.matches("script, style") && "data";
      if (key && steadied(node[key]) !== node[key]) node[key] = steadied(node[key]);
    }
    observer.takeRecords();
    const boxes = (elements) => elements.map((each) => boxOf(each.getBoundingClientRect())).slice(0, MAX_LINES);
    return {
      url: location.href.slice(0, MAX_URL),
      height: Math.min(1e7, Math.max(innerHeight, document.documentElement?.scrollHeight ?? 0)),
      hidden: Math.min(1e7, Math.max(0, ...nodes.filter(isPane).map((each) => each.scrollHeight - each.clientHeight))),
      lines: linesOf(nodes),
      media: boxes(nodes.filter((node) => node.matches?.("img, svg, canvas, video, iframe"))),
      moving: atRest ? [] : boxes(moving.map(([element]) => element)),
      links: linksOf(nodes),
    };
  }

  let atRest = true;
  Object.defineProperty(window, "__previewer", {
    value: {
      settle: async () => { atRest = await settle(SETTLE_MS, LOAD_MS); },
      // After a change of width, a page that never rests is not waited for again.
      resettle: async () => {
        await frame();
        await (atRest ? settle(SETTLE_MS, SETTLE_MS) : settle(QUIET_MS, QUIET_MS));
      },
      describe,
      reseed: () => { seed = 987654321; },
    },
  });
}
