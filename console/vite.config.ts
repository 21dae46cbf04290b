import { defineConfig } from "vite";

export default defineConfig({
  build: {
    // One script, so that a window left open over an upgrade never asks for a part that is gone.
    chunkSizeWarningLimit: 1000,
    reportCompressedSize: false,
    // The libraries say "use client", which means something only to servers that render React.
    rolldownOptions: { onLog: (level, log, show) => log.code === "MODULE_LEVEL_DIRECTIVE" || show(level, log) },
    // The libraries' licences ask to be shipped with them.
    license: { fileName: "assets/licenses.txt" },
  },
});
