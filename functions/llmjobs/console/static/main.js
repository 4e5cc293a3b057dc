// The start: the sign-in form or the console, as the session allows.

import { session } from "./api.js";
import { h, show } from "./dom.js";

const app = document.getElementById("app");

async function showSignIn(notice) {
  const { signIn } = await import("./sign-in.js");
  document.title = "Sign in · llmjobs";
  show(app, signIn(notice, showConsole));
  app.querySelector("[type=password]").focus();
}

async function showConsole() {
  const { openShell } = await import("./shell.js");
  openShell(app);
}

async function start() {
  if (!JSON.rawJSON)
    throw new Error("This browser would show long numbers wrongly. Use one from spring 2025 or later.");
  if (!session.key) return showSignIn();
  try {
    await session.open(session.key);
  } catch (error) {
    if (error.status !== 401) throw error;
    session.close();
    return showSignIn(error.message);
  }
  return showConsole();
}

// A reload drops every trace of what the key could see. Its own check of the key then says what is wrong.
session.onRefused = () => location.reload();

start().catch((error) => {
  const again = h("button", { onclick: () => location.reload() }, "Try again");
  show(app, h("div.starting", { role: "alert" }, h("p", error.message), again));
});
