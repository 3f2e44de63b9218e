// Follows the processes' output. The server sends each line as HTML, with its time as its id.
const MAX_LINES = 10000;
const [choice, lines, stream, link] = ["choice", "lines", "stream", "download"].map((id) => document.getElementById(id));
const heading = document.getElementById("heading");
let reading = null;
let following = null;
let resumed = false;
let searching, timer;

function filter(line) {
  line.hidden = !line.textContent.toLowerCase().includes(choice.elements.q.value.trim().toLowerCase());
}

function add(html, { isMatch = false } = {}) {
  const fresh = Object.assign(document.createElement("template"), { innerHTML: html });
  const first = fresh.content.firstElementChild;
  if (first && resumed && !isMatch && !document.getElementById(first.id)) {
    first.insertAdjacentHTML("beforebegin", '<div class="ansi3">Lines may be missing here. The download has them.</div>');
  }
  resumed &&= isMatch || !first;
  keepingTheEndInView(lines, () => {
    // A new connection begins with lines that are here already.
    for (const line of [...fresh.content.children]) {
      const known = line.id && document.getElementById(line.id);
      if (known && !isMatch) known.classList.remove("match");
      if (known) continue;
      filter(line);
      line.classList.toggle("match", isMatch);
      // Each process's lines arrive together, and an id is a time.
      let earlier = lines.lastElementChild;
      while (line.id && earlier?.id > line.id) earlier = earlier.previousElementSibling;
      earlier ? earlier.after(line) : lines.prepend(line);
    }
    for (let oldest; lines.childElementCount > MAX_LINES && !inUse((oldest = lines.querySelector(":scope > :not(.match)"))); ) oldest.remove();
  });
  const linked = document.getElementById(location.hash.slice(1));
  if (linked && !linked.matches(".marked")) linked.classList.add("marked"), showLine(linked);
}

async function follow({ wake = true } = {}) {
  reading?.abort();
  const own = (reading = new AbortController());
  const process = choice.elements.process.value;
  if (process !== following) lines.replaceChildren();
  following = process;
  resumed = lines.childElementCount > 0;
  link.search = process && `process=${process}`;
  const query = new URLSearchParams(process ? { wake, process } : { wake });
  stream.textContent = "Connecting…";
  let ending = "The output has stopped, as the preview is asleep or changing. It goes on once the preview runs.";
  try {
    const response = await fetch(`output/lines?${query}`, { signal: own.signal, redirect: "error" });
    if (!response.ok) throw new Error((await response.json()).error);
    stream.textContent = "Live, from the last 200 lines of each process. Times are in UTC.";
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", read; !(read = await reader.read()).done; ) {
      rest += read.value;
      const end = rest.lastIndexOf("\n") + 1;
      add(rest.slice(0, end));
      rest = rest.slice(end);
    }
  } catch (error) {
    ending = `The output has stopped. ${error.name === "Error" ? error.message : "It goes on once the server answers."}`;
  }
  if (reading !== own) return;
  reading = null;
  stream.textContent = ending;
}

// Adds the lines that fit the search and are older than those that are loaded.
async function search() {
  const query = new URLSearchParams([...new FormData(choice)].filter(([, value]) => value.trim()));
  searching?.abort();
  const own = (searching = new AbortController());
  const read = async () => {
    const response = await fetch(`output/matches?${query}`, { signal: own.signal, redirect: "error" });
    if (!response.ok) throw new Error();
    return response.text();
  };
  const html = query.has("q") ? await read().catch(() => null) : "";
  if (searching !== own) return;
  if (html === null) return void (stream.textContent = "Older lines could not be searched.");
  for (const line of lines.querySelectorAll(".match")) line.remove();
  add(html, { isMatch: true });
}

choice.addEventListener("input", () => {
  if (choice.elements.process.value !== following) follow();
  else for (const line of lines.children) filter(line);
  clearTimeout(timer);
  timer = setTimeout(search, 400);
});
// Asking wakes the preview, and reading keeps it awake. A forgotten tab must do neither.
document.addEventListener("visibilitychange", () => document.hidden && reading?.abort());
// The heading still says that it serves while it falls asleep.
document.addEventListener("refreshed", () => !reading && heading.dataset.serving && follow({ wake: false }));
follow();
if (choice.elements.q.value) search();
