import { createServer } from "node:http";

let votes = 0;

createServer((request, response) => {
  if (request.method === "POST") votes += 1;
  response.setHeader("Access-Control-Allow-Origin", process.env.PREVIEW_URL);
  response.setHeader("Access-Control-Allow-Credentials", "true");
  response.end(JSON.stringify({ votes, node: process.version }));
}).listen(process.env.PORT);
