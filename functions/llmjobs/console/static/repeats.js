// One gesture is one action. By its second half, another button or link may have taken the place of the first.

export function ignoreRepeats() {
  function ignoreIf(isRepeat) {
    return (event) => {
      if (!isRepeat(event) || !event.target.closest("a, button")) return;
      event.preventDefault();
      event.stopPropagation();
    };
  }

  const isSecondClick = (event) => event.detail > 1;
  const isHeldEnter = (event) => event.repeat && event.key === "Enter";
  addEventListener("click", ignoreIf(isSecondClick), { capture: true });
  addEventListener("keydown", ignoreIf(isHeldEnter), { capture: true });
}
