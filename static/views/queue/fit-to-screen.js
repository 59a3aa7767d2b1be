// Shrinks the public queue until it fits a wide screen, on which nobody scrolls.

import { useEffect, useLayoutEffect } from "../../vendor/preact.js";

const NARROWEST_WALL_PX = 1200;
const SMALLEST_ZOOM = 0.4;
const ZOOM_STEP = 0.05;

function resetZoom() {
  document.body.classList.remove("wall");
  document.body.style.zoom = "";
}

function fit() {
  resetZoom();
  const overflows = () => document.documentElement.scrollHeight > innerHeight;
  if (innerWidth < NARROWEST_WALL_PX) return;
  document.body.classList.add("wall");
  for (let zoom = 1; zoom >= SMALLEST_ZOOM && overflows(); zoom -= ZOOM_STEP) {
    document.body.style.zoom = `${zoom}`;
  }
}

/** @param {boolean} isWanted */
export function useFitToScreen(isWanted) {
  useLayoutEffect(isWanted ? fit : resetZoom);
  useEffect(() => {
    if (isWanted) addEventListener("resize", fit);
    return () => {
      removeEventListener("resize", fit);
      resetZoom();
    };
  }, [isWanted]);
}
