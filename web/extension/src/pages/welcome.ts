import { openClient } from "../client.js";
import { byId } from "./dom.js";
import { setupPanel } from "./setup.js";
import { siteList } from "./site-list.js";

const mirror = byId("hub", HTMLInputElement);
const choose = () =>
  ({ source: "starter", device: "auto", hub: mirror.value || undefined }) as const;

byId("setup", HTMLElement).append(setupPanel(openClient(), choose));
byId("sites", HTMLElement).append(siteList());
