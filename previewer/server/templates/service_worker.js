{# This is joined into one line, so it can have no // comment. #}
/* Added by previewer, so that this worker does not answer previewer's own links. */
{
  let lastSentAway = 0;
  self.addEventListener("fetch", (event) => {
    const { pathname, search } = new URL(event.request.url);
    const isPage = event.request.mode === "navigate";
    if (`${pathname}/`.includes("/.previewer/") || (isPage && {{ skips_pages | tojson }})) {
      event.stopImmediatePropagation();
    } else if (isPage && {{ checks_access | tojson }}) {
      {# A page from the cache would hide that the login has ended, or that the preview has. #}
      const query = `?next=${encodeURIComponent(pathname + search)}`;
      const check = async () => {
        const { status } = await fetch(`/.previewer/access${query}`);
        if (![401, 410].includes(status) || Date.now() - lastSentAway < 5000) return;
        lastSentAway = Date.now();
        {# Chromium drops the navigation of a page that has only just arrived, and reports success. #}
        for (let tries = 0; tries < 5; tries++) {
          const page = await self.clients.get(event.resultingClientId);
          if (!page) return;
          await page.navigate(`/.previewer/live${query}`).catch(() => {});
          await new Promise((resume) => setTimeout(resume, 500));
        }
      };
      event.waitUntil(check().catch(() => {}));
    }
  });
}
