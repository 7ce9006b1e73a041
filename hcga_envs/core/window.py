"""The window behind `render_mode="human"`."""

from typing import Any

from hcga_envs.core.arrays import Image


class Window:
    """Shows frames at a steady rate. It opens, and loads pygame, at the first frame."""

    def __init__(self, title: str, fps: int) -> None:
        self._title, self._fps = title, fps
        self._clock: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Window, (self._title, self._fps)

    def show(self, frame: Image) -> None:
        import pygame

        image = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != image.get_size():
            screen = pygame.display.set_mode(image.get_size())
            pygame.display.set_caption(self._title)
        self._clock = self._clock or pygame.time.Clock()
        screen.blit(image, (0, 0))
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(self._fps)

    def close(self) -> None:
        if self._clock:
            import pygame

            pygame.display.quit()
            self._clock = None
