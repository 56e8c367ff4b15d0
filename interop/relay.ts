// A command for the bridge to start, whose standard input and output lead to an agent inside the test's process.
import { connect } from "node:net";

console.log("A line of a log, which is no message.");
const socket = connect({ host: "127.0.0.1", port: Number(process.argv[2]), noDelay: true });
process.stdin.pipe(socket).pipe(process.stdout);
socket.on("close", () => process.exit());
