// Builds the console into ../assets, where the binary embeds it from.
import { createHash } from "node:crypto";
import { mkdir, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL("..", import.meta.url));
const here = "web";
const read = (path: string) => readFile(join(root, path), "utf8");

/** Returns the content of each generated file, by its path below the folder above. */
export async function generate(): Promise<Map<string, string>> {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: ["main.ts", "style.css", "index.html", "icon.svg"].map((name) => `${here}/${name}`),
    loader: { ".html": "copy", ".svg": "copy" },
    alias: { "lit/directives/style-map.js": `./${here}/style-map.ts` },
    outdir: "assets",
    chunkNames: "[name]-[hash]",
    format: "esm",
    target: "es2023",
    legalComments: "none",
    bundle: true,
    splitting: true,
    minify: true,
    metafile: true,
    write: false,
  });
  const files = new Map(outputFiles.map(({ path, text }) => [`assets/${basename(path)}`, text]));
  const inputs = Object.values(metafile.outputs).flatMap((output) => Object.keys(output.inputs));
  files.set("assets/licenses.txt", await licenses(inputs));

  const own = Object.keys(metafile.inputs).filter((path) => !path.includes("node_modules/"));
  let sums = "";
  for (const path of [...own, `${here}/build.ts`, `${here}/package-lock.json`].sort()) {
    const text = await read(path);
    sums += `${createHash("sha256").update(text).digest("hex")}  ${path}\n`;
  }
  return files.set("sources.sum", sums);
}

/** Gathers the licence of every package that has code in the bundle. */
async function licenses(inputs: string[]): Promise<string> {
  const folders = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []));
  const users = new Map<string, Set<string>>();
  for (const folder of folders) {
    const { name, version, license } = JSON.parse(await read(`${folder}/package.json`));
    const names = (await readdir(join(root, folder))).filter((file) => /^(licen[cs]e|notice)/i.test(file)).sort();
    const texts = await Promise.all(names.map((file) => read(`${folder}/${file}`)));
    const text = texts.join("\n").replaceAll("\r", "").trim() || `Licensed under ${license}.`;
    users.set(text, (users.get(text) ?? new Set()).add(`${name} ${version}`));
  }
  const sections = [...users].map(([text, names]) => `== ${[...names].sort().join(", ")} ==\n\n${text}\n`);
  return `The console includes these packages.\n\n${sections.sort().join("\n")}`;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const files = await generate();
  await rm(join(root, "assets"), { recursive: true, force: true });
  await mkdir(join(root, "assets"));
  for (const [path, text] of files) await writeFile(join(root, path), text);
}
