const show = (id, text) => { document.getElementById(id).textContent = text; };
setTimeout(async () => {
  const answer = await fetch("/api/me", { headers: { Authorization: localStorage.token ?? "" } });
  show("me", answer.ok ? `Hello, ${(await answer.json()).name}` : "Please log in");
}, 400);
setInterval(() => show("tick", `Tick ${Date.now() % 997}`), 1000);
