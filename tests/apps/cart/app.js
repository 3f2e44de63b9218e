navigator.serviceWorker?.register("/sw.js");

async function call(path, body, api = "$api") {
  const headers = { Authorization: "Bearer " + localStorage.token };
  return (await fetch(api + path, { method: body ? "POST" : "GET", headers, body })).json();
}

// No proxy can recognise this address.
const hiddenApi = [..."$backwards"].reverse().join("");

function show({ name, items }) {
  document.querySelector("h1").textContent = ["$version:", name, "has", ...items].join(" ");
}

addEventListener("submit", async (event) => {
  event.preventDefault();
  const { name, value } = event.target.elements[0];
  if (name === "login") localStorage.token = (await call("/api/login", JSON.stringify({ name: value }))).token;
  show(await call("/api/cart", name === "item" ? value : undefined));
});
document.getElementById("route").onclick = () => history.pushState(null, "", "/checkout?step=2#card");
document.getElementById("last").onclick = () => (document.querySelector("output").textContent = "Paid");
call("/api/cart").then(show);
