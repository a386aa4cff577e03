// What LeakSanitizer is to overlook.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
const char* __lsan_default_options() { return "print_suppressions=0"; }

// Before 1.19, c-ares loses a copy of the name when it resolves "localhost".
const char* __lsan_default_suppressions() { return "leak:libcares\n"; }
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
