import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import "uplot/dist/uPlot.min.css";
import { cache } from "./api/resources";
import { App } from "./App";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/controls.css";
import "./styles/data.css";
import "./styles/pages.css";

createRoot(document.getElementById("root") ?? document.body).render(
  <QueryClientProvider client={cache}>
    <App />
  </QueryClientProvider>,
);
