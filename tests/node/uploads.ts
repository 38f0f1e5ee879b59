/** As much of the Hub's API as `hf upload` needs, for the imitation in `site.js`. */

import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { COMMIT } from "../browser/site.js";

/** A handler for `site.overrides` that accepts uploads with `token`, and stores them in `root`. */
export function acceptUploads(root, token) {
  return async (request, response, next) => {
    const [, path] = /^\/hub\/api\/([^?]*)/.exec(request.url) ?? [];
    if (!path) return next();
    const send = (json, status = 200) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(json));
    const body = await text(request);
    if (path === "validate-yaml") return send({});
    if (request.headers.authorization !== `Bearer ${token}`) return send({ error: "Sign in" }, 401);
    const site = `http://${request.headers.host}/hub`;
    if (path === "repos/create") {
      const { organization, name } = JSON.parse(body);
      mkdirSync(join(root, organization, name), { recursive: true });
      return send({ url: `${site}/${organization}/${name}` });
    }
    const [, organization, name, action] = path.split("/");
    const folder = join(root, organization, name);
    if (action === "tree") {
      return send(readdirSync(folder).map((path) => ({ type: "file", path, oid: "0", size: 0 })));
    }
    if (action === "preupload") {
      // With this mode every file arrives inside the commit, so no storage service is needed.
      const inline = ({ path }) => ({ path, uploadMode: "regular", shouldIgnore: false });
      return send({ files: JSON.parse(body).files.map(inline) });
    }
    if (action !== "commit") return send({ error: `${path} is not imitated` }, 404);
    for (const { key, value } of body.trim().split("\n").map(JSON.parse)) {
      if (key === "file") writeFileSync(join(folder, value.path), value.content, "base64");
      if (key === "deletedFile") rmSync(join(folder, value.path));
    }
    send({ commitUrl: `${site}/${organization}/${name}/commit/${COMMIT}`, commitOid: COMMIT });
  };
}
