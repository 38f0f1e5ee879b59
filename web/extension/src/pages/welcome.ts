import { messageOf } from "decider-wgpu/internal";
import { openClient } from "../client.js";
import { modelOf } from "../core/settings.js";
import * as store from "../store.js";
import { byId, say } from "./dom.js";
import { selfTest } from "./setup.js";
import { siteList } from "./site-list.js";

byId("sites", HTMLElement).append(siteList());

// This also loads the model while the user chooses sites, so that the first page does not wait for it.
try {
  const report = await selfTest(openClient(), modelOf(await store.settings.get()));
  say("outcome", `The self-test passed: ${report}.`);
} catch (error) {
  say("outcome", messageOf(error));
}
