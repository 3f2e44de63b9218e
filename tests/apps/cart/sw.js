// The app shell: every page but the server's own comes from the cache.
"use strict";

self.addEventListener("install", (event) => {
  self.skipWaiting();
  event.waitUntil(caches.open("shell").then((cache) => cache.addAll(["/index.html", "/app.js"])));
});

self.addEventListener("activate", (event) => event.waitUntil(self.clients.claim()));

self.addEventListener("fetch", (event) => {
  const { mode, url } = event.request;
  if (url.endsWith("/app.js")) event.respondWith(caches.match("/app.js"));
  if (mode === "navigate" && !/account|magic/.test(new URL(url).pathname)) {
    event.respondWith(caches.match("/index.html"));
  }
});
