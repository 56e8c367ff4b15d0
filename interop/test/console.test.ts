// The console in a real browser. The files share one browser and one bridge, so they run in one process.
// SCREENSHOTS names a folder for pictures. The README's is chat-light.png.
import "../console/chat.ts";
import "../console/truth.ts";
import "../console/asks.ts";
import "../console/team.ts";
import "../console/layout.ts";
