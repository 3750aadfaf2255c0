from portal.models.leases import Lease
from portal.models.people import Membership, SignInLink, Token, User
from portal.models.reports import Delivery, ReportSchedule, Webhook

__all__ = ["Delivery", "Lease", "Membership", "ReportSchedule", "SignInLink", "Token", "User", "Webhook"]
