"""Who is mixed with whom, and how: plain data, its checks, and the `Plan` that users hold."""
