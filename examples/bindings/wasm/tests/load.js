// The binding, loaded for Node.
import { readFileSync } from "node:fs";
import { URL } from "node:url";
import { initSync } from "../pkg/stomp.js";

initSync({ module: readFileSync(new URL("../pkg/stomp_bg.wasm", import.meta.url)) });

export { Connection } from "../pkg/stomp.js";
