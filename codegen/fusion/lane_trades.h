// Two ways in which a warp deals its values out anew, so that a digit of a register's number
// becomes one of a lane's.
//
// A scattered merge. Eight lanes that each hold 16 partial sums could all end with all 16 totals,
// in 3 * 16 shuffles. If at each step a lane keeps half of its sums and gives the others away, that
// takes 8 + 4 + 2, and leaves two totals in each lane. Whatever follows from them is then done
// once.
//
// An exchanged store. Where rows are not aligned, a thread's four neighbouring pixels take four
// stores, each of which touches all of their sectors. The lanes of a quad hold those pixels for
// four channels; once each has one pixel of all four, a store writes whole runs of memory.
#pragma once

#include "codegen/fusion/epilogue.h"

namespace kgen::codegen {

// Chooses the trades, and moves the accesses that they affect.
void trade_with_lanes(const ir::Graph& graph, const Layout& layout, Epilogue& epilogue);

}  // namespace kgen::codegen
