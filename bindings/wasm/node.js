// The package's entry in Node, whose `fetch` cannot read a file. `init` then has nothing left to do.
import { readFileSync } from "node:fs";
import { initSync } from "./pkg/stomp.js";

initSync({ module: readFileSync(new URL("pkg/stomp_bg.wasm", import.meta.url)) });

export * from "./pkg/stomp.js";
export { default } from "./pkg/stomp.js";
