// Which values two sides are compared by, where one was measured again under another setup.
"use strict";

// As `like_for_like` in analysis/history/points.py: the head's newest setup that the base has too, if there is one.
// A side has its `value`, `isDisturbed`, a key for each column of its setup, and `readings` if it has other setups.
function likeForLike(base, head) {
  const several = base?.readings ?? head?.readings;
  if (!several || !base || !Number.isFinite(head?.value)) return [base, head];
  const [bases, heads] = [base, head].map((side) =>
    side.readings
      ? side.readings.map((reading) => ({ ...side, ...reading, ...reading.setup, status: "ok", isDisturbed: false }))
      : [side].filter(({ value, isDisturbed }) => Number.isFinite(value) && !isDisturbed),
  );
  const twinOf = (one) => bases.find((other) => Object.keys(several[0].setup).every((key) => one[key] === other[key]));
  const shared = heads.findLast(twinOf);
  return shared ? [twinOf(shared), shared] : [base, head];
}
