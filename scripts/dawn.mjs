// Compiles shader variants with Dawn, whose compiler is stricter than wgpu's. See scripts/dawn.
import { readFileSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";

const [installed, kernels, dumped] = process.argv.slice(2);
const entry = createRequire(resolve(installed, "package.json")).resolve("webgpu");
const { create } = await import(pathToFileURL(entry));
// Dawn crashes if this is collected while a device lives.
globalThis.gpu = create(["backend=null"]);
const device = await (await gpu.requestAdapter()).requestDevice();

// The null backend grants only WebGPU's default limits, and checks them once a shader has compiled.
// scrygpu picks these variants only on adapters with room for them, so each may pass that one limit.
// But Metal has room for only 29 storage buffers, whatever its limits say.
const EXCUSED = {
  histogram: /^The total use of workgroup storage \(20480 bytes\)/,
  elementwise: /^The number of storage buffers \([12]?\d\) in the Compute stage exceeds/,
};

// wgpu accepts both.
const CONTROLS = {
  "uniform control flow": `@compute @workgroup_size(4)
    fn main(@builtin(local_invocation_index) i: u32) { if i > 1u { return; } workgroupBarrier(); }`,
  "workgroup storage": `var<workgroup> room: array<u32, 5120>;
    @compute @workgroup_size(1) fn main() { room[0] = 1u; }`,
};

async function complaintAbout(code, excused) {
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code });
  device.createComputePipeline({ layout: "auto", compute: { module, entryPoint: "main" } });
  const error = await device.popErrorScope();
  if (error && !excused?.test(error.message)) return error.message;
  return (await module.getCompilationInfo()).messages[0]?.message;
}

const wgslIn = (folder) => readdirSync(folder).filter((name) => name.endsWith(".wgsl"));
const variants = wgslIn(dumped);
const failures = [];

for (const [expected, code] of Object.entries(CONTROLS)) {
  if (!(await complaintAbout(code))?.includes(expected)) {
    failures.push(`Dawn did not reject the control shader for its ${expected}.`);
  }
}
const rendered = new Set(readdirSync(join(dumped, "rendered"), { recursive: true }));
for (const name of readdirSync(kernels, { recursive: true })) {
  if (name.endsWith(".wgsl") && !rendered.has(name)) failures.push(`No test rendered ${name}.`);
}
for (const name of variants) {
  const code = readFileSync(join(dumped, name), "utf8");
  const complaint = await complaintAbout(code, EXCUSED[name.split(".")[0]]);
  if (complaint) failures.push(`${join(dumped, name)}: ${complaint}`);
}

for (const failure of failures) console.error(failure);
console.log(`Dawn compiled ${variants.length} variants, with ${failures.length} failures.`);
process.exit(failures.length ? 1 : 0);
