/** The manifest of each browser's build. */

import about from "./package.json" with { type: "json" };

const icons = Object.fromEntries([16, 32, 48, 128].map((size) => [size, `icons/${size}.png`]));

const common = {
  manifest_version: 3,
  name: "Decider: on-device moderation",
  version: about.version,
  description:
    "Covers abuse and spam on the sites that you choose, by rules in plain words. What you read never leaves your device.",
  icons,
  action: { default_popup: "popup.html", default_icon: icons },
  options_ui: { page: "options.html", open_in_tab: true },
  // activeTab tells the popup which site it is on. unlimitedStorage keeps the model from eviction.
  permissions: ["activeTab", "scripting", "storage", "unlimitedStorage"],
  optional_host_permissions: ["*://*/*"],
  content_security_policy: {
    // Connections are for the model's download, from a host that the user may choose. A blob is a
    // picture that the user tries the rules on.
    extension_pages:
      "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; connect-src 'self' https: http:; img-src 'self' blob:",
  },
};

export const manifests = {
  chromium: {
    ...common,
    minimum_chrome_version: "124",
    permissions: [...common.permissions, "offscreen"],
    // These isolate the extension's pages, which lets the CPU use threads. Firefox has no such keys.
    cross_origin_opener_policy: { value: "same-origin" },
    cross_origin_embedder_policy: { value: "require-corp" },
    background: { service_worker: "background.js", type: "module" },
  },
  firefox: {
    ...common,
    background: { scripts: ["background.js"], type: "module" },
    browser_specific_settings: {
      gecko: {
        id: "moderation@decider-wgpu",
        strict_min_version: "140.0",
        data_collection_permissions: { required: ["none"] },
      },
    },
  },
};
