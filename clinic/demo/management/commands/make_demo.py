from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from clinic.accounts.models import User
from clinic.demo.people import PASSWORD, PEOPLE
from clinic.jobs import running
from clinic.jobs.models import Job


class Command(BaseCommand):
    help = "Fill the demo's store if it is empty, and print its sign-ins. `demo` runs this."

    def handle(self, **_: object) -> None:
        if not settings.DEMO:
            raise CommandError("This would put preset passwords in the real clinic. Use `./run demo`.")
        if not User.objects.exists():
            from clinic.demo.populate import populate, sign_off_earlier_visits

            self.stderr.write("Simulating the clinic...", style_func=str)
            populate()
            running.run_pending(Job.Queue.TODAY)  # so that the first page has its verdicts
            sign_off_earlier_visits()
        self.stdout.write(f"Sign in with the password {PASSWORD} as:")
        for name, _role, does in PEOPLE:
            self.stdout.write(f"  {name:<11} {does}")
