// Writes the release files into dist: an archive and an npm package for each platform, a .deb for each
// Linux, and the npm package that starts the right binary. Usage: node packaging/dist.ts VERSION OS/ARCH…
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { stripTypeScriptTypes } from "node:module";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";

const [version, ...platforms] = process.argv.slice(2);
const description = "Lets a client of any open agent protocol talk to an agent of any other";
const manual = ["README.md", "docs"];
const unit = "packaging/agentbridge.service";
const dist = resolve("dist");
const work = mkdtempSync(join(tmpdir(), "agentbridge-dist-"));

function run(command: string, args: string[], env: object = {}): void {
  execFileSync(command, args, { stdio: ["ignore", "ignore", "inherit"], env: { ...process.env, ...env } });
}

/** Makes a folder, and copies files into it: each of `files` maps a path in it to a source. */
function gather(name: string, files: Record<string, string>): string {
  const folder = join(work, name);
  for (const [path, source] of Object.entries(files)) cpSync(source, join(folder, path), { recursive: true });
  return folder;
}

function inFolder(folder: string, sources: string[]): Record<string, string> {
  return Object.fromEntries(sources.map((source) => [join(folder, basename(source)), source]));
}

function build(os: string, arch: string): string {
  const binary = join(work, `${os}-${arch}`, os === "windows" ? "agentbridge.exe" : "agentbridge");
  const flags = ["-trimpath", "-ldflags", `-s -w -X main.version=${version}`];
  run("go", ["build", ...flags, "-o", binary, "./cmd/agentbridge"], { CGO_ENABLED: "0", GOOS: os, GOARCH: arch });
  return binary;
}

function writeArchive(os: string, arch: string, binary: string): void {
  const name = `agentbridge-${version}-${os}-${arch}`;
  const folder = gather(name, inFolder(".", [binary, "LICENSE", ...manual, unit]));
  run("tar", ["-C", dirname(folder), "-czf", join(dist, `${name}.tar.gz`), name]);
}

function pack(folder: string, manifest: object): void {
  const whole = { version, description, license: "Apache-2.0", ...manifest };
  writeFileSync(join(folder, "package.json"), `${JSON.stringify(whole, null, 2)}\n`);
  run("npm", ["pack", "--silent", "--pack-destination", dist, folder]);
}

/** Returns the package's name, which has Node's words for the platform. */
function writePlatformPackage(goOS: string, goArch: string, binary: string): string {
  const [os, cpu] = [goOS === "windows" ? "win32" : goOS, goArch === "amd64" ? "x64" : goArch];
  const name = `agentbridge-${os}-${cpu}`;
  pack(gather(name, inFolder(".", [binary, "LICENSE"])), { name, os: [os], cpu: [cpu], preferUnplugged: true });
  return name;
}

function writeLauncher(platformPackages: string[]): void {
  const folder = gather("agentbridge", inFolder(".", ["LICENSE", "README.md"]));
  const script = stripTypeScriptTypes(readFileSync("packaging/npm/launcher.ts", "utf8"));
  writeFileSync(join(folder, "launcher.js"), script, { mode: 0o755 });
  pack(folder, {
    name: "agentbridge",
    type: "module",
    bin: { agentbridge: "launcher.js" },
    engines: { node: ">=18" },
    optionalDependencies: Object.fromEntries(platformPackages.map((name) => [name, version])),
  });
}

function writeDeb(arch: string, binary: string): void {
  const folder = gather(`deb-${arch}`, {
    ...inFolder("DEBIAN", ["packaging/deb/postinst", "packaging/deb/prerm"]),
    ...inFolder("usr/share/doc/agentbridge", manual),
    "usr/share/doc/agentbridge/copyright": "LICENSE",
    "usr/bin/agentbridge": binary,
    "usr/lib/systemd/system/agentbridge.service": unit,
    "etc/agentbridge/config.yaml": "packaging/deb/config.yaml",
  });
  const control = [
    "Package: agentbridge",
    `Version: ${version}`,
    `Architecture: ${arch}`,
    "Maintainer: The agentbridge developers",
    "Section: net",
    "Priority: optional",
    "Recommends: ca-certificates",
    `Description: ${description}`,
  ];
  writeFileSync(join(folder, "DEBIAN/control"), `${control.join("\n")}\n`);
  writeFileSync(join(folder, "DEBIAN/conffiles"), "/etc/agentbridge/config.yaml\n");
  run("chmod", ["-R", "u=rwX,go=rX", folder]); // whatever the umask of the clone was
  run("dpkg-deb", ["--root-owner-group", "-Zgzip", "--build", folder, dist]);
}

function writeSums(): void {
  const sum = (name: string) =>
    createHash("sha256")
      .update(readFileSync(join(dist, name)))
      .digest("hex");
  const lines = readdirSync(dist).map((name) => `${sum(name)}  ${name}\n`);
  writeFileSync(join(dist, "SHA256SUMS"), lines.join(""));
}

try {
  rmSync(dist, { recursive: true, force: true });
  mkdirSync(dist);
  const platformPackages: string[] = [];
  for (const platform of platforms) {
    const [os, arch] = platform.split("/");
    if (!os || !arch) throw new Error(`${platform} is not a platform such as linux/amd64`);
    const binary = build(os, arch);
    writeArchive(os, arch, binary);
    platformPackages.push(writePlatformPackage(os, arch, binary));
    if (os === "linux") writeDeb(arch, binary);
  }
  writeLauncher(platformPackages);
  writeSums();
} finally {
  rmSync(work, { recursive: true });
}
