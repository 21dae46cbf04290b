import { defineConfig } from "vite";

// Brackish serves a project's public/ folder, which here is the output and not, as Vite assumes, an input.
export default defineConfig({ base: "./", publicDir: false, build: { outDir: "public" } });
