import { h } from "./dom.js";

// Strokes on a grid of 24.
const PATHS = {
  overview: "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z",
  upload: "M12 16V4M7 9l5-5 5 5M4 15v5h16v-5",
  download: "M12 4v12M7 11l5 5 5-5M4 20h16",
  table: "M4 5h16v14H4zM4 10h16M10 10v9",
  database: "M5 6c0-3.5 14-3.5 14 0v12c0 3.5-14 3.5-14 0zM5 6c0 3.5 14 3.5 14 0M5 12c0 3.5 14 3.5 14 0",
  shield: "M12 3l7 3v6c0 4-3 7-7 9-4-2-7-5-7-9V6zM9 12l2 2 4-4",
  history: "M12 3a9 9 0 1 0 .01 0zM12 7v5l3 2",
  pipeline: "M3 9h5v6H3zM16 4h5v5h-5zM16 15h5v5h-5zM8 12h4M16 6.5h-4v11h4",
  scenario: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1",
  key: "M8 11a4 4 0 1 0 .01 0zM11 12l9-8M16 8l3 3",
  lock: "M6 11h12v9H6zM9 11V8a3 3 0 0 1 6 0v3",
  play: "M8 5l11 7-11 7z",
  plus: "M12 5v14M5 12h14",
  check: "M5 13l4 4L19 7",
  close: "M6 6l12 12M18 6L6 18",
  alert: "M12 4l9 16H3zM12 10v4M12 17v.01",
  info: "M12 3a9 9 0 1 0 .01 0zM12 11v5M12 8v.01",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  more: "M5 11.3a.7.7 0 1 0 .01 0zM12 11.3a.7.7 0 1 0 .01 0zM19 11.3a.7.7 0 1 0 .01 0z",
  chevron: "M9 6l6 6-6 6",
  theme: "M12 4a8 8 0 1 0 .01 0zM12 4v16M12 8l5-2M12 13l7.5-3M12 18l7-3",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
};

export const icon = (name) => h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: PATHS[name] }));
