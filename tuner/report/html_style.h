// The style sheet of the HTML report.
#pragma once

namespace kgen::report {

inline constexpr const char* kStyleSheet = R"css(
:root { color-scheme: light dark; --page: #f4f5f7; --card: #fff; --ink: #1b2230; --soft: #5a6475;
  --rule: #e2e5ea; --own: #1f62d0; --other: #a3adbd; --good: #14805a; --bad: #c8372d; --warn: #96600a }
@media (prefers-color-scheme: dark) { :root { --page: #11151c; --card: #1a202a; --ink: #e6eaf0;
  --soft: #9aa5b5; --rule: #2c3442; --own: #6aa5ff; --other: #596579; --good: #4cc99a;
  --bad: #ff8478; --warn: #e8b45a } }
* { box-sizing: border-box }
body { margin: 0 auto; padding: 32px 20px; max-width: 1040px; background: var(--page);
  color: var(--ink); font: 15px/1.5 system-ui, sans-serif; font-variant-numeric: tabular-nums }
h1 { margin: 0; font-size: 28px }
h2 { margin: 0; font-size: 20px; overflow-wrap: anywhere }
h3 { margin: 28px 0 2px; font-size: 15px }
h4 { margin: 8px 0 2px; font: 13px ui-monospace, monospace; overflow-wrap: anywhere }
p { margin: 2px 0 10px; color: var(--soft); overflow-wrap: anywhere }
a { color: var(--own); text-decoration: none }
section { margin: 20px 0; padding: 22px 26px; background: var(--card); border: 1px solid var(--rule);
  border-radius: 10px }
.scroll { overflow-x: auto }
table { width: 100%; border-collapse: collapse; font-size: 14px }
th, td { padding: 6px 16px 6px 0; text-align: left; vertical-align: top; white-space: nowrap }
td.wrap { white-space: normal; min-width: 140px }
th { color: var(--soft); font-weight: 500 }
td { border-top: 1px solid var(--rule) }
.tag { padding: 1px 9px; border: 1px solid; border-radius: 99px; font-size: 12px; color: var(--soft) }
.tag.measured { color: var(--good) }
.tag.estimated { color: var(--warn) }
.tiles { display: flex; flex-wrap: wrap; gap: 12px 44px; margin-top: 16px; color: var(--soft); font-size: 13px }
.tiles div { max-width: 190px }
.tiles b { display: block; color: var(--ink); font-size: 26px; line-height: 1.25 }
.bars { display: grid; grid-template-columns: auto minmax(60px, 1fr) auto auto; gap: 6px 14px;
  align-items: center; margin-top: 8px; font-size: 14px }
.bars i { display: block; min-width: 2px; height: 14px; border-radius: 3px; background: var(--other) }
.bars i.own { background: var(--own) }
.bars i.floor { background: var(--good) }
.bars b { text-align: right; white-space: nowrap }
.bars small { color: var(--soft); font-size: 13px }
.kernels { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(380px, 100%), 1fr)); gap: 8px 36px }
svg { display: block; width: 100%; min-width: 640px; margin: 6px 0 }
svg text { fill: var(--soft); font-size: 12px }
svg .grid { stroke: var(--rule) }
svg .floor { stroke: var(--good); stroke-width: 1.5; stroke-dasharray: 5 4 }
svg .margin { stroke: var(--own); stroke-width: 1.5 }
svg polyline { fill: none; stroke: var(--other); stroke-width: 2 }
svg circle { fill: var(--own) }
svg circle.failed { fill: var(--card); stroke: var(--bad); stroke-width: 1.5 }
svg circle.winner { fill: var(--good); stroke: var(--card); stroke-width: 2 }
summary { margin: 8px 0; color: var(--own); cursor: pointer; font-size: 14px }
@media (max-width: 720px) { body { padding: 16px 8px } section { padding: 16px 14px }
  .bars { grid-template-columns: auto 1fr auto; row-gap: 2px } .bars small { grid-column: 1 / -1 } }
)css";

}  // namespace kgen::report
